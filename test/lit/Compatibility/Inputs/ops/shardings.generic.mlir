"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["dp", "cp", "tensor parallel"], axis_sizes = array<i64: 2, 4, 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{dp}, ?]>}], function_type = (tensor<8x?xf32>) -> tensor<f32>, res_attrs = [{attn.sharding = #attn.sharding<@mesh, []>}], sym_name = "signature", sym_visibility = "private"}> ({
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64xf32>) -> (), sym_name = "layouts"}> ({
  ^bb0(%arg0: tensor<64xf32>):
    %0 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{}]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %1 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [?]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %2 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{"tensor parallel", dp}]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %3 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{cp} zigzag]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %4 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{cp} striped]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %5 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{cp} striped]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %6 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{cp} striped 2147483647]>}> : (tensor<64xf32>) -> tensor<64xf32>
    %7 = "attn.shard"(%arg0) <{sharding = #attn.sharding<@mesh, [{cp} weights [3, 0, 1, 2147483643]]>}> : (tensor<64xf32>) -> tensor<64xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "builtin.module"() <{sym_name = "no_axes"}> ({
    "attn.mesh"() <{axis_names = [], axis_sizes = array<i64>, sym_name = "mesh"}> : () -> ()
  }) : () -> ()
  "builtin.module"() <{sym_name = "most_ranks"}> ({
    "attn.mesh"() <{axis_names = ["a", "b"], axis_sizes = array<i64: 256, 256>, sym_name = "mesh"}> : () -> ()
  }) : () -> ()
}) : () -> ()

