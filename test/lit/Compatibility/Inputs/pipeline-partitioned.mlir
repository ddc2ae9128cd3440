module {
  attn.mesh @mesh <pp = 2, cp = 2> {attn.micro_batches = 4 : i64}
  func.func @main(%arg0: tensor<?x8x1x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {}, {}] on {pp = 0}>, attn.whole_type = tensor<?x8x1x64xbf16>}, %arg1: tensor<?xi32> {attn.sharding = #attn.sharding<@mesh, [{micro}]>, attn.whole_type = tensor<?xi32>}, %arg2: tensor<?xi32> {attn.sharding = #attn.sharding<@mesh, [{micro}]>, attn.whole_type = tensor<?xi32>}, %arg3: tensor<?x8x?x64xbf16> {attn.aliases_result = 1 : i64, attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 0}>, attn.whole_type = tensor<?x8x?x64xbf16>}, %arg4: tensor<?x8x?x64xbf16> {attn.aliases_result = 2 : i64, attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 1}>, attn.whole_type = tensor<?x8x?x64xbf16>}, %arg5: index, %arg6: index, %arg7: index, %arg8: index, %arg9: index, %arg10: index, %arg11: index) -> (tensor<?x8x1x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {}, {}] on {pp = 1}>, attn.whole_type = tensor<?x8x1x64xbf16>}, tensor<?x8x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 0}>, attn.whole_type = tensor<?x8x?x64xbf16>}, tensor<?x8x?x64xbf16> {attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 1}>, attn.whole_type = tensor<?x8x?x64xbf16>}, index, index, index, index, index) attributes {attn.partitioned} {
    %c8 = arith.constant 8 : index
    %c1 = arith.constant 1 : index
    %rank = attn.rank
    attn.check "the batch size of operand 1" %arg5 in [%arg8, %arg8]
    attn.check "the batch size of operand 2" %arg6 in [%arg8, %arg8]
    %range = attn.range %c8
    %part = attn.part @mesh {cp} striped 64 of %arg9 on %rank
    %micro_batch = attn.micro_batch
    %c4 = arith.constant 4 : index
    %0 = arith.muli %micro_batch, %c4 : index
    %1 = arith.addi %rank, %0 : index
    %part_0 = attn.part @mesh {micro} of %arg5 on %1
    %range_1 = attn.range %c1
    attn.check "the batch size of operand 1" %arg8 in [%arg5, %arg5]
    attn.check "the batch size of operand 2" %arg8 in [%arg5, %arg5]
    attn.check "the batch size of operand 3" %arg7 in [%arg5, %arg5]
    %count = attn.count %part_0
    %count_2 = attn.count %part_0
    %count_3 = attn.count %part_0
    %count_4 = attn.count %part_0
    %count_5 = attn.count %part_0
    attn.check "the batch size of operand 1" %arg5 in [%arg10, %arg10]
    attn.check "the batch size of operand 2" %arg6 in [%arg10, %arg10]
    %part_6 = attn.part @mesh {cp} striped 64 of %arg11 on %rank
    attn.check "the batch size of operand 1" %arg10 in [%arg5, %arg5]
    attn.check "the batch size of operand 2" %arg10 in [%arg5, %arg5]
    attn.check "the batch size of operand 3" %arg7 in [%arg5, %arg5]
    %count_7 = attn.count %part_0
    %count_8 = attn.count %part_0
    %count_9 = attn.count %part_0
    %count_10 = attn.count %part_0
    %rank_11 = attn.rank
    %c2 = arith.constant 2 : index
    %2 = arith.divui %rank_11, %c2 : index
    %c2_12 = arith.constant 2 : index
    %3 = arith.remui %2, %c2_12 : index
    %4:3 = scf.index_switch %3 {attn.stages} -> tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16> 
    case 0 {
      %5 = attn.local_update_cache at %part ins(%arg0, %arg1 : tensor<?x8x1x64xbf16>, tensor<?xi32>) outs(%arg3 : tensor<?x8x?x64xbf16>) -> tensor<?x8x?x64xbf16>
      %6 = tensor.empty(%count) : tensor<1x?x8x1x68xf32>
      %7 = attn.local_sdpa_partial queries [%part_0, %range, %range_1] keys [%range, %part] lengths [%c1, %arg9] ins(%arg0, %5, %5 : tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16>) key_lengths(%arg2 : tensor<?xi32>) outs(%6 : tensor<1x?x8x1x68xf32>) {group_size = 1 : i64, scale = 1.250000e-01 : f64} -> tensor<1x?x8x1x68xf32>
      %8 = tensor.empty(%count_2) : tensor<2x?x8x1x68xf32>
      %9 = attn.all_gather @mesh dim 0 {cp} ins(%7 : tensor<1x?x8x1x68xf32>) outs(%8 : tensor<2x?x8x1x68xf32>) -> tensor<2x?x8x1x68xf32>
      %10 = tensor.empty(%count_3) : tensor<?x8x1x64xbf16>
      %11 = tensor.empty(%count_4) : tensor<?x8x1xf32>
      %12:2 = attn.merge ins(%9 : tensor<2x?x8x1x68xf32>) outs(%10, %11 : tensor<?x8x1x64xbf16>, tensor<?x8x1xf32>) {scale = 1.250000e-01 : f64} -> tensor<?x8x1x64xbf16>, tensor<?x8x1xf32>
      %c0 = arith.constant 0 : index
      %rank_13 = attn.rank
      %c1_14 = arith.constant 1 : index
      %c2_15 = arith.constant 2 : index
      %13 = arith.divui %rank_13, %c2_15 : index
      %c2_16 = arith.constant 2 : index
      %14 = arith.remui %13, %c2_16 : index
      %15 = arith.subi %c1_14, %14 : index
      %c2_17 = arith.constant 2 : index
      %16 = arith.muli %15, %c2_17 : index
      %17 = arith.addi %rank_13, %16 : index
      %18 = attn.start %12#0 to %17, %c0 along 0 from %17 : tensor<?x8x1x64xbf16>
      %19 = attn.wait %18 : tensor<0x8x1x64xbf16>
      %c0_18 = arith.constant 0 : index
      %20 = tensor.empty(%c0_18) : tensor<?x8x1x64xbf16>
      %c0_19 = arith.constant 0 : index
      %21 = tensor.empty(%c0_19, %c0_19) : tensor<?x8x?x64xbf16>
      scf.yield %20, %5, %21 : tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16>
    }
    default {
      %5 = tensor.empty() : tensor<0x8x1x64xbf16>
      %rank_13 = attn.rank
      %c0 = arith.constant 0 : index
      %c2_14 = arith.constant 2 : index
      %6 = arith.divui %rank_13, %c2_14 : index
      %c2_15 = arith.constant 2 : index
      %7 = arith.remui %6, %c2_15 : index
      %8 = arith.subi %c0, %7 : index
      %c2_16 = arith.constant 2 : index
      %9 = arith.muli %8, %c2_16 : index
      %10 = arith.addi %rank_13, %9 : index
      %11 = attn.start %5 to %10, %count_5 along 0 from %10 : tensor<0x8x1x64xbf16>
      %12 = attn.wait %11 : tensor<?x8x1x64xbf16>
      %13 = attn.local_update_cache at %part_6 ins(%12, %arg1 : tensor<?x8x1x64xbf16>, tensor<?xi32>) outs(%arg4 : tensor<?x8x?x64xbf16>) -> tensor<?x8x?x64xbf16>
      %14 = tensor.empty(%count_7) : tensor<1x?x8x1x68xf32>
      %15 = attn.local_sdpa_partial queries [%part_0, %range, %range_1] keys [%range, %part_6] lengths [%c1, %arg11] ins(%12, %13, %13 : tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16>) key_lengths(%arg2 : tensor<?xi32>) outs(%14 : tensor<1x?x8x1x68xf32>) {group_size = 1 : i64, scale = 1.250000e-01 : f64} -> tensor<1x?x8x1x68xf32>
      %16 = tensor.empty(%count_8) : tensor<2x?x8x1x68xf32>
      %17 = attn.all_gather @mesh dim 0 {cp} ins(%15 : tensor<1x?x8x1x68xf32>) outs(%16 : tensor<2x?x8x1x68xf32>) -> tensor<2x?x8x1x68xf32>
      %18 = tensor.empty(%count_9) : tensor<?x8x1x64xbf16>
      %19 = tensor.empty(%count_10) : tensor<?x8x1xf32>
      %20:2 = attn.merge ins(%17 : tensor<2x?x8x1x68xf32>) outs(%18, %19 : tensor<?x8x1x64xbf16>, tensor<?x8x1xf32>) {scale = 1.250000e-01 : f64} -> tensor<?x8x1x64xbf16>, tensor<?x8x1xf32>
      %c0_17 = arith.constant 0 : index
      %21 = tensor.empty(%c0_17, %c0_17) : tensor<?x8x?x64xbf16>
      scf.yield %20#0, %21, %13 : tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16>
    }
    return %4#0, %4#1, %4#2, %arg5, %arg8, %arg9, %arg10, %arg11 : tensor<?x8x1x64xbf16>, tensor<?x8x?x64xbf16>, tensor<?x8x?x64xbf16>, index, index, index, index, index
  }
}

