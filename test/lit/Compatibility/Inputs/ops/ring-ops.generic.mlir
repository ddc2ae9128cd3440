"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["a", "b"], axis_sizes = array<i64: 2, 3>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{function_type = (!attn.index_set, !attn.index_set, index) -> (), sym_name = "sets"}> ({
  ^bb0(%arg5: !attn.index_set, %arg6: !attn.index_set, %arg7: index):
    %7 = "attn.subset"(%arg5, %arg6) : (!attn.index_set, !attn.index_set) -> !attn.index_set
    %8 = "attn.clip"(%arg5, %arg6) : (!attn.index_set, !attn.index_set) -> !attn.index_set
    %9 = "attn.dilate"(%arg5, %arg7) <{rate = 8 : i64, segment = 4096 : i64}> : (!attn.index_set, index) -> !attn.index_set
    %10 = "attn.dilate"(%arg5, %arg7) <{rate = 2 : i64, segment = 4 : i64, striped}> : (!attn.index_set, index) -> !attn.index_set
    %11 = "attn.needed_keys"(%arg5, %arg6, %arg7, %arg7) <{mask = #attn.mask<causal>}> : (!attn.index_set, !attn.index_set, index, index) -> !attn.index_set
    %12 = "attn.needed_keys"(%arg5, %arg6, %arg7, %arg7, %arg6) <{gaps = 0 : i32, mask = #attn.mask<window = [3, 0]>}> : (!attn.index_set, !attn.index_set, index, index, !attn.index_set) -> !attn.index_set
    %13 = "attn.neighbor"(%arg7, %arg7) <{axes = ["b", "a"], mesh = @mesh}> : (index, index) -> index
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!attn.index_set, index, tensor<1x2x?x16xf16>, tensor<1x1x2x?x20xf32>, tensor<1x2x?xf32>) -> (), sym_name = "step"}> ({
  ^bb0(%arg0: !attn.index_set, %arg1: index, %arg2: tensor<1x2x?x16xf16>, %arg3: tensor<1x1x2x?x20xf32>, %arg4: tensor<1x2x?xf32>):
    %0 = "attn.take"(%arg2, %arg2, %arg0, %arg0, %arg0, %arg0) : (tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x2x?x16xf16>
    %1 = "attn.start"(%0, %arg2, %arg1, %arg1, %arg1) <{dim = 2 : i64}> : (tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, index, index, index) -> !attn.transfer
    %2 = "attn.zeros"(%arg3) : (tensor<1x1x2x?x20xf32>) -> tensor<1x1x2x?x20xf32>
    %3:2 = "attn.wait"(%1) : (!attn.transfer) -> (tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>)
    %4 = "attn.local_sdpa_partial"(%arg0, %arg0, %arg0, %arg0, %arg0, %arg1, %arg1, %arg2, %3#0, %3#1, %2) <{accumulate, group_size = 1 : i64, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>, tensor<1x1x2x?x20xf32>) -> tensor<1x1x2x?x20xf32>
    %5:2 = "attn.merge"(%4, %arg2, %arg4) <{scale = 2.500000e-01 : f64}> : (tensor<1x1x2x?x20xf32>, tensor<1x2x?x16xf16>, tensor<1x2x?xf32>) -> (tensor<1x2x?x16xf16>, tensor<1x2x?xf32>)
    %6 = "attn.put"(%arg4, %arg4, %arg0, %arg0, %arg0, %arg0) <{add}> : (tensor<1x2x?xf32>, tensor<1x2x?xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> tensor<1x2x?xf32>
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()

