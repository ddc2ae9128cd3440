"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["cp"], axis_sizes = array<i64: 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>}, {}], function_type = (tensor<1x4x?x16xf16>, tensor<1x4x?xf32>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>), sym_name = "ring"}> ({
  ^bb0(%arg1: tensor<1x4x?x16xf16>, %arg2: tensor<1x4x?xf32>):
    %2:2 = "attn.sdpa"(%arg1, %arg1, %arg1) <{mask = #attn.mask<causal>, scale = 5.000000e-01 : f64, strategy = #attn.strategy<ring>}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?xf32>)
    %3:3 = "attn.sdpa_backward"(%arg1, %arg1, %arg1, %2#0, %2#1, %arg1, %arg2) <{deterministic, mask = #attn.mask<causal>, scale = 5.000000e-01 : f64, strategy = #attn.strategy<ring>}> : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
    "func.return"(%3#0, %3#2) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>) -> ()
  }) : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>}], function_type = (tensor<1x4x?x16xf16>) -> tensor<1x4x?x16xf16>, sym_name = "heads"}> ({
  ^bb0(%arg0: tensor<1x4x?x16xf16>):
    %0:2 = "attn.sdpa"(%arg0, %arg0, %arg0) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?xf32>)
    %1:3 = "attn.sdpa_backward"(%arg0, %arg0, %arg0, %0#0, %0#1, %arg0) : (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?xf32>, tensor<1x4x?x16xf16>) -> (tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>, tensor<1x4x?x16xf16>)
    "func.return"(%1#1) : (tensor<1x4x?x16xf16>) -> ()
  }) : () -> ()
}) : () -> ()

