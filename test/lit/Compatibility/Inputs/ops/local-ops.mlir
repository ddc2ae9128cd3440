module {
  attn.mesh @mesh <a = 2, b = 2>
  func.func @moves(%arg0: tensor<2x8xf32>, %arg1: tensor<8x2xf32>, %arg2: tensor<8x8xf32>, %arg3: !attn.index_set) {
    %0 = attn.local_slice dim 0 at %arg3 ins(%arg2 : tensor<8x8xf32>) outs(%arg0 : tensor<2x8xf32>) -> tensor<2x8xf32>
    %1 = attn.all_gather @mesh dim 1 {a, b} zigzag ins(%arg1 : tensor<8x2xf32>) outs(%arg2 : tensor<8x8xf32>) -> tensor<8x8xf32>
    %2 = attn.all_to_all @mesh gather 0 {a, b} striped scatter 1 {b, a} striped 2 ins(%arg0 : tensor<2x8xf32>) outs(%arg1 : tensor<8x2xf32>) -> tensor<8x2xf32>
    return
  }
  func.func @sums(%arg0: memref<8xf32>, %arg1: memref<4xbf16>, %arg2: !attn.index_set) {
    attn.reduce_scatter @mesh dim 0 {a} zigzag ins(%arg0 : memref<8xf32>) outs(%arg1 : memref<4xbf16>)
    attn.all_reduce @mesh over ["b", "a"] ins(%arg0 : memref<8xf32>) outs(%arg0 : memref<8xf32>)
    attn.exchange send_recv sum @mesh over ["a"] ins(%arg0 : memref<8xf32>) outs(%arg1 : memref<4xbf16>) boxes {
    ^bb0(%arg3: index):
      attn.yield %arg2, %arg2 : !attn.index_set, !attn.index_set
    }
    return
  }
  func.func @exchanges(%arg0: memref<?xf32>, %arg1: memref<?xf32>, %arg2: index) {
    %range = attn.range %arg2
    attn.exchange all_gather @mesh over ["b"] ins(%arg0 : memref<?xf32>) outs(%arg1 : memref<?xf32>) boxes {
    ^bb0(%arg3: index):
      %part = attn.part @mesh {b} of %arg2 on %arg3
      attn.yield %part, %range : !attn.index_set, !attn.index_set
    }
    attn.exchange send_recv over [] ins(%arg1 : memref<?xf32>) outs(%arg0 : memref<?xf32>) boxes {
    ^bb0(%arg3: index):
      attn.yield %range, %range : !attn.index_set, !attn.index_set
    }
    return
  }
  func.func @local_sdpa(%arg0: tensor<1x?x?x16xf16> {attn.whole_type = tensor<1x2x?x16xf16>}, %arg1: tensor<1x?x?xf32>, %arg2: !attn.index_set, %arg3: !attn.index_set, %arg4: !attn.index_set, %arg5: !attn.index_set, %arg6: !attn.index_set, %arg7: index, %arg8: index) attributes {attn.partitioned} {
    %0:2 = attn.local_sdpa queries [%arg2, %arg3, %arg4] keys [%arg5, %arg6] lengths [%arg7, %arg8] ins(%arg0, %arg0, %arg0 : tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>) outs(%arg0, %arg1 : tensor<1x?x?x16xf16>, tensor<1x?x?xf32>) {group_size = 1 : i64, mask = #attn.mask<causal>, scale = 2.500000e-01 : f64} -> tensor<1x?x?x16xf16>, tensor<1x?x?xf32>
    return
  }
  func.func @local_sdpa_backward(%arg0: tensor<1x?x?x16xf16>, %arg1: tensor<1x?x?xf32>, %arg2: tensor<1x?x?x16xf32>, %arg3: !attn.index_set, %arg4: index) {
    %0:3 = attn.local_sdpa_backward queries [%arg3, %arg3, %arg3] keys [%arg3, %arg3] lengths [%arg4, %arg4] ins(%arg0, %arg0, %arg0, %arg0, %arg1, %arg0 : tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf16>) dlse(%arg1 : tensor<1x?x?xf32>) dq(%arg0 : tensor<1x?x?x16xf16>) dk(%arg2 : tensor<1x?x?x16xf32>) dv(%arg2 : tensor<1x?x?x16xf32>) {deterministic, group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x?x?x16xf16>, tensor<1x?x?x16xf32>, tensor<1x?x?x16xf32>
    %1 = attn.local_sdpa_backward queries [%arg3, %arg3, %arg3] keys [%arg3, %arg3] lengths [%arg4, %arg4] ins(%arg0, %arg0, %arg0, %arg0, %arg1, %arg0 : tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf16>) dv(%arg0 : tensor<1x?x?x16xf16>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x?x?x16xf16>
    return
  }
}

