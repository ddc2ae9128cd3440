module {
  attn.mesh @mesh <cp = 4>
  func.func @main(%arg0: tensor<?x8x?x256xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x8x?x256xbf16>}, %arg1: tensor<?x1x?x256xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x1x?x256xbf16>}, %arg2: tensor<?x1x?x256xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x1x?x256xbf16>}, %arg3: tensor<?xi32> {attn.sharding = #attn.sharding<@mesh, [{}]>, attn.whole_type = tensor<?xi32>}, %arg4: index, %arg5: index, %arg6: index, %arg7: index, %arg8: index, %arg9: index, %arg10: index) -> (tensor<?x8x?x256xbf16> {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x8x?x256xbf16>}, index, index) attributes {attn.partitioned} {
    %c8 = arith.constant 8 : index
    %c1 = arith.constant 1 : index
    %rank = attn.rank
    attn.check "the batch size of operand 1" %arg6 in [%arg4, %arg4]
    attn.check "the batch size of operand 2" %arg8 in [%arg4, %arg4]
    attn.check "the key length of operand 2" %arg9 in [%arg7, %arg7]
    %range = attn.range %arg4
    %range_0 = attn.range %c8
    %part = attn.part @mesh {cp} zigzag of %arg5 on %rank
    %0 = tensor.empty(%arg6, %arg7) : tensor<?x1x?x256xbf16>
    %1 = attn.all_gather @mesh dim 2 {cp} zigzag ins(%arg1 : tensor<?x1x?x256xbf16>) outs(%0 : tensor<?x1x?x256xbf16>) -> tensor<?x1x?x256xbf16>
    %range_1 = attn.range %c1
    %range_2 = attn.range %arg7
    %2 = tensor.empty(%arg8, %arg9) : tensor<?x1x?x256xbf16>
    %3 = attn.all_gather @mesh dim 2 {cp} zigzag ins(%arg2 : tensor<?x1x?x256xbf16>) outs(%2 : tensor<?x1x?x256xbf16>) -> tensor<?x1x?x256xbf16>
    %count = attn.count %part
    %4 = tensor.empty(%arg4, %count) : tensor<?x8x?x256xbf16>
    %count_3 = attn.count %part
    %5 = tensor.empty(%arg4, %count_3) : tensor<?x8x?xf32>
    %6 = attn.variant where {
    ^bb0(%arg11: index, %arg12: index, %arg13: index, %arg14: index, %arg15: tensor<?xi32>):
      %extracted = tensor.extract %arg15[%arg11] : tensor<?xi32>
      %8 = arith.index_cast %extracted : i32 to index
      %9 = arith.cmpi slt, %arg14, %8 : index
      %10 = arith.cmpi sle, %arg14, %arg13 : index
      %11 = arith.ori %9, %10 : i1
      attn.yield %11 : i1
    }
    %7:2 = attn.local_sdpa queries [%range, %range_0, %part] keys [%range_1, %range_2] lengths [%arg5, %arg7] ins(%arg0, %1, %3 : tensor<?x8x?x256xbf16>, tensor<?x1x?x256xbf16>, tensor<?x1x?x256xbf16>) captures(%arg3 : tensor<?xi32>) variant(%6) outs(%4, %5 : tensor<?x8x?x256xbf16>, tensor<?x8x?xf32>) {group_size = 8 : i64, scale = 6.250000e-02 : f64} -> tensor<?x8x?x256xbf16>, tensor<?x8x?xf32>
    return %7#0, %arg4, %arg5 : tensor<?x8x?x256xbf16>, index, index
  }
}

