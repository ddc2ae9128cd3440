"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["a", "b"], axis_sizes = array<i64: 2, 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{function_type = (tensor<2x8xf32>, tensor<8x2xf32>, tensor<8x8xf32>, !attn.index_set) -> (), sym_name = "moves"}> ({
  ^bb0(%arg23: tensor<2x8xf32>, %arg24: tensor<8x2xf32>, %arg25: tensor<8x8xf32>, %arg26: !attn.index_set):
    %5 = "attn.local_slice"(%arg25, %arg23, %arg26) <{dim = 0 : i64}> : (tensor<8x8xf32>, tensor<2x8xf32>, !attn.index_set) -> tensor<2x8xf32>
    %6 = "attn.all_gather"(%arg24, %arg25) <{dim = 1 : i64, mesh = @mesh, split = #attn.split<{a, b} zigzag>}> : (tensor<8x2xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
    %7 = "attn.all_to_all"(%arg23, %arg24) <{gather_dim = 0 : i64, gather_split = #attn.split<{a, b} striped>, mesh = @mesh, scatter_dim = 1 : i64, scatter_split = #attn.split<{b, a} striped 2>}> : (tensor<2x8xf32>, tensor<8x2xf32>) -> tensor<8x2xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<8xf32>, memref<4xbf16>, !attn.index_set) -> (), sym_name = "sums"}> ({
  ^bb0(%arg19: memref<8xf32>, %arg20: memref<4xbf16>, %arg21: !attn.index_set):
    "attn.reduce_scatter"(%arg19, %arg20) <{dim = 0 : i64, mesh = @mesh, split = #attn.split<{a} zigzag>}> : (memref<8xf32>, memref<4xbf16>) -> ()
    "attn.all_reduce"(%arg19, %arg19) <{axes = ["b", "a"], mesh = @mesh}> : (memref<8xf32>, memref<8xf32>) -> ()
    "attn.exchange"(%arg19, %arg20) <{axes = ["a"], kind = 0 : i32, mesh = @mesh, sum}> ({
    ^bb0(%arg22: index):
      "attn.yield"(%arg21, %arg21) : (!attn.index_set, !attn.index_set) -> ()
    }) : (memref<8xf32>, memref<4xbf16>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?xf32>, memref<?xf32>, index) -> (), sym_name = "exchanges"}> ({
  ^bb0(%arg14: memref<?xf32>, %arg15: memref<?xf32>, %arg16: index):
    %3 = "attn.range"(%arg16) : (index) -> !attn.index_set
    "attn.exchange"(%arg14, %arg15) <{axes = ["b"], kind = 1 : i32, mesh = @mesh}> ({
    ^bb0(%arg18: index):
      %4 = "attn.part"(%arg16, %arg18) <{mesh = @mesh, split = #attn.split<{b}>}> : (index, index) -> !attn.index_set
      "attn.yield"(%4, %3) : (!attn.index_set, !attn.index_set) -> ()
    }) : (memref<?xf32>, memref<?xf32>) -> ()
    "attn.exchange"(%arg15, %arg14) <{axes = [], kind = 0 : i32}> ({
    ^bb0(%arg17: index):
      "attn.yield"(%3, %3) : (!attn.index_set, !attn.index_set) -> ()
    }) : (memref<?xf32>, memref<?xf32>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{arg_attrs = [{attn.whole_type = tensor<1x2x?x16xf16>}, {}, {}, {}, {}, {}, {}, {}, {}], function_type = (tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index) -> (), sym_name = "local_sdpa"}> ({
  ^bb0(%arg5: tensor<1x?x?x16xf16>, %arg6: tensor<1x?x?xf32>, %arg7: !attn.index_set, %arg8: !attn.index_set, %arg9: !attn.index_set, %arg10: !attn.index_set, %arg11: !attn.index_set, %arg12: index, %arg13: index):
    %2:2 = "attn.local_sdpa"(%arg7, %arg8, %arg9, %arg10, %arg11, %arg12, %arg13, %arg5, %arg5, %arg5, %arg5, %arg6) <{group_size = 1 : i64, mask = #attn.mask<causal>, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>) -> (tensor<1x?x?x16xf16>, tensor<1x?x?xf32>)
    "func.return"() : () -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{function_type = (tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf32>, !attn.index_set, index) -> (), sym_name = "local_sdpa_backward"}> ({
  ^bb0(%arg0: tensor<1x?x?x16xf16>, %arg1: tensor<1x?x?xf32>, %arg2: tensor<1x?x?x16xf32>, %arg3: !attn.index_set, %arg4: index):
    %0:3 = "attn.local_sdpa_backward"(%arg3, %arg3, %arg3, %arg3, %arg3, %arg4, %arg4, %arg0, %arg0, %arg0, %arg0, %arg1, %arg0, %arg1, %arg0, %arg2, %arg2) <{deterministic, group_size = 1 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1>, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf32>, tensor<1x?x?x16xf32>) -> (tensor<1x?x?x16xf16>, tensor<1x?x?x16xf32>, tensor<1x?x?x16xf32>)
    %1 = "attn.local_sdpa_backward"(%arg3, %arg3, %arg3, %arg3, %arg3, %arg4, %arg4, %arg0, %arg0, %arg0, %arg0, %arg1, %arg0, %arg0) <{group_size = 1 : i64, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1>, scale = 2.500000e-01 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>, tensor<1x?x?xf32>, tensor<1x?x?x16xf16>, tensor<1x?x?x16xf16>) -> tensor<1x?x?x16xf16>
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()

