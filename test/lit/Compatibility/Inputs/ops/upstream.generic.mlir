#map = affine_map<(d0, d1, d2) -> (d0, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["a"], axis_sizes = array<i64: 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xf32>}, {attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<8x4xf32>}], function_type = (tensor<6x4xf32>, tensor<4x4xf32>) -> tensor<3x4xf32>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x4xf32>}], sym_name = "split_depth"}> ({
  ^bb0(%arg4: tensor<6x4xf32>, %arg5: tensor<4x4xf32>):
    %16 = "tensor.empty"() : () -> tensor<6x4xf32>
    %17 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32
    %18 = "linalg.fill"(%17, %16) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg9: f32, %arg10: f32):
      "linalg.yield"(%arg9) : (f32) -> ()
    }) : (f32, tensor<6x4xf32>) -> tensor<6x4xf32>
    %19 = "linalg.matmul"(%arg4, %arg5, %18) <{indexing_maps = [#map, #map1, #map2], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg6: f32, %arg7: f32, %arg8: f32):
      %22 = "arith.mulf"(%arg6, %arg7) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %23 = "arith.addf"(%arg8, %22) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "linalg.yield"(%23) : (f32) -> ()
    }) : (tensor<6x4xf32>, tensor<4x4xf32>, tensor<6x4xf32>) -> tensor<6x4xf32>
    %20 = "tensor.empty"() : () -> tensor<3x4xf32>
    %21 = "attn.reduce_scatter"(%19, %20) <{dim = 0 : i64, mesh = @mesh, split = #attn.split<{a}>}> : (tensor<6x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
    "func.return"(%21) : (tensor<3x4xf32>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{function_type = () -> (tensor<3x8xindex>, tensor<6x4xindex>), res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xindex>}, {attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xindex>}], sym_name = "indices"}> ({
    %6 = "arith.constant"() <{value = 6 : index}> : () -> index
    %7 = "attn.rank"() : () -> index
    %8 = "tensor.empty"() : () -> tensor<3x8xindex>
    %9 = "attn.part"(%6, %7) <{mesh = @mesh, split = #attn.split<{a}>}> : (index, index) -> !attn.index_set
    %10 = "linalg.generic"(%8) <{indexing_maps = [#map3], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 0, 1>}> ({
    ^bb0(%arg3: index):
      %14 = "linalg.index"() <{dim = 0 : i64}> : () -> index
      %15 = "attn.position"(%9, %14) : (!attn.index_set, index) -> index
      "linalg.yield"(%15) : (index) -> ()
    }) : (tensor<3x8xindex>) -> tensor<3x8xindex>
    %11 = "tensor.empty"() : () -> tensor<6x4xindex>
    %12 = "linalg.generic"(%11) <{indexing_maps = [#map3], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 0, 1>}> ({
    ^bb0(%arg2: index):
      %13 = "linalg.index"() <{dim = 0 : i64}> : () -> index
      "linalg.yield"(%13) : (index) -> ()
    }) : (tensor<6x4xindex>) -> tensor<6x4xindex>
    "func.return"(%10, %12) : (tensor<3x8xindex>, tensor<6x4xindex>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{function_type = (tensor<6x8xf32>) -> tensor<6x8xf32>, sym_name = "external", sym_visibility = "private"}> ({
  }) : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xf32>}], function_type = (tensor<3x8xf32>) -> tensor<6x8xf32>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}]>, attn.whole_type = tensor<6x8xf32>}], sym_name = "no_rule"}> ({
  ^bb0(%arg1: tensor<3x8xf32>):
    %3 = "tensor.empty"() : () -> tensor<6x8xf32>
    %4 = "attn.all_gather"(%arg1, %3) <{dim = 0 : i64, mesh = @mesh, split = #attn.split<{a}>}> : (tensor<3x8xf32>, tensor<6x8xf32>) -> tensor<6x8xf32>
    %5 = "func.call"(%4) <{callee = @external}> : (tensor<6x8xf32>) -> tensor<6x8xf32>
    "func.return"(%5) : (tensor<6x8xf32>) -> ()
  }) {attn.partitioned} : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{a}, {}]>, attn.whole_type = tensor<6x8xf32>}], function_type = (tensor<3x8xf32>) -> tensor<6x4xf32>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {a}]>, attn.whole_type = tensor<6x8xf32>}], sym_name = "calls"}> ({
  ^bb0(%arg0: tensor<3x8xf32>):
    %0 = "tensor.empty"() : () -> tensor<6x4xf32>
    %1 = "attn.all_to_all"(%arg0, %0) <{gather_dim = 0 : i64, gather_split = #attn.split<{a}>, mesh = @mesh, scatter_dim = 1 : i64, scatter_split = #attn.split<{a}>}> : (tensor<3x8xf32>, tensor<6x4xf32>) -> tensor<6x4xf32>
    %2 = "math.exp"(%1) <{fastmath = #arith.fastmath<none>}> : (tensor<6x4xf32>) -> tensor<6x4xf32>
    "func.return"(%2) : (tensor<6x4xf32>) -> ()
  }) {attn.partitioned} : () -> ()
}) : () -> ()

