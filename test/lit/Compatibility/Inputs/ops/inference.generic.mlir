"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["pp", "cp"], axis_sizes = array<i64: 2, 2>, sym_name = "mesh"}> {attn.micro_batches = 4 : i64} : () -> ()
  "func.func"() <{arg_attrs = [{attn.aliases_result = 0 : i64, attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, ?] on {pp = 1}>}, {}, {}], function_type = (tensor<?x2x?x16xf16>, tensor<?x2x?x16xf16>, tensor<?xi32>) -> tensor<?x2x?x16xf16>, sym_name = "step"}> ({
  ^bb0(%arg1: tensor<?x2x?x16xf16>, %arg2: tensor<?x2x?x16xf16>, %arg3: tensor<?xi32>):
    %2 = "attn.update_cache"(%arg1, %arg2, %arg3) : (tensor<?x2x?x16xf16>, tensor<?x2x?x16xf16>, tensor<?xi32>) -> tensor<?x2x?x16xf16>
    "func.return"(%2) : (tensor<?x2x?x16xf16>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?xf32>) -> tensor<?xf32>, sym_name = "local"}> ({
  ^bb0(%arg0: tensor<?xf32>):
    %0 = "attn.micro_batch"() : () -> index
    %1 = "attn.hand_over"(%arg0, %0) <{from = #attn.stage<pp = 0>, to = #attn.stage<pp = 1>}> : (tensor<?xf32>, index) -> tensor<?xf32>
    "func.return"(%1) : (tensor<?xf32>) -> ()
  }) : () -> ()
}) : () -> ()

