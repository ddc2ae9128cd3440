module {
  attn.mesh @mesh <a = 2, b = 3>
  func.func @sets(%arg0: !attn.index_set, %arg1: !attn.index_set, %arg2: index) {
    %subset = attn.subset %arg0 at %arg1
    %clip = attn.clip %arg0 to %arg1
    %dilate = attn.dilate %arg0 by [4096, 8] at %arg2
    %dilate_0 = attn.dilate striped %arg0 by [4, 2] at %arg2
    %needed_keys = attn.needed_keys %arg0 for %arg1 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
    %needed_keys_1 = attn.needed_keys %arg0 for %arg1 lengths [%arg2, %arg2] gaps zigzag of %arg1 {mask = #attn.mask<window = [3, 0]>}
    %neighbor = attn.neighbor @mesh over ["b", "a"] of %arg2 by %arg2
    return
  }
  func.func @step(%arg0: !attn.index_set, %arg1: index, %arg2: tensor<1x2x?x16xf16>, %arg3: tensor<1x1x2x?x20xf32>, %arg4: tensor<1x2x?xf32>) {
    %0 = attn.take [%arg0, %arg0] of [%arg0, %arg0] ins(%arg2 : tensor<1x2x?x16xf16>) outs(%arg2 : tensor<1x2x?x16xf16>) -> tensor<1x2x?x16xf16>
    %1 = attn.start %0, %arg2 to %arg1, %arg1 along 2 from %arg1 : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>
    %2 = attn.zeros outs(%arg3 : tensor<1x1x2x?x20xf32>) -> tensor<1x1x2x?x20xf32>
    %3:2 = attn.wait %1 : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>
    %4 = attn.local_sdpa_partial accumulate queries [%arg0, %arg0, %arg0] keys [%arg0, %arg0] lengths [%arg1, %arg1] ins(%arg2, %3#0, %3#1 : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>) outs(%2 : tensor<1x1x2x?x20xf32>) {group_size = 1 : i64, scale = 2.500000e-01 : f64} -> tensor<1x1x2x?x20xf32>
    %5:2 = attn.merge ins(%4 : tensor<1x1x2x?x20xf32>) outs(%arg2, %arg4 : tensor<1x2x?x16xf16>, tensor<1x2x?xf32>) {scale = 2.500000e-01 : f64} -> tensor<1x2x?x16xf16>, tensor<1x2x?xf32>
    %6 = attn.put add [%arg0, %arg0] of [%arg0, %arg0] ins(%arg4 : tensor<1x2x?xf32>) outs(%arg4 : tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
    return
  }
}

