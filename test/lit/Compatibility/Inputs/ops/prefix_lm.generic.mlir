"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["cp"], axis_sizes = array<i64: 4>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x8x?x256xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x1x?x256xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x1x?x256xbf16>}, {attn.sharding = #attn.sharding<@mesh, [{}]>, attn.whole_type = tensor<?xi32>}, {}, {}, {}, {}, {}, {}, {}], function_type = (tensor<?x8x?x256xbf16>, tensor<?x1x?x256xbf16>, tensor<?x1x?x256xbf16>, tensor<?xi32>, index, index, index, index, index, index, index) -> (tensor<?x8x?x256xbf16>, index, index), res_attrs = [{attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>, attn.whole_type = tensor<?x8x?x256xbf16>}, {}, {}], sym_name = "main"}> ({
  ^bb0(%arg0: tensor<?x8x?x256xbf16>, %arg1: tensor<?x1x?x256xbf16>, %arg2: tensor<?x1x?x256xbf16>, %arg3: tensor<?xi32>, %arg4: index, %arg5: index, %arg6: index, %arg7: index, %arg8: index, %arg9: index, %arg10: index):
    %0 = "arith.constant"() <{value = 8 : index}> : () -> index
    %1 = "arith.constant"() <{value = 1 : index}> : () -> index
    %2 = "attn.rank"() : () -> index
    "attn.check"(%arg6, %arg4, %arg4) <{subject = "the batch size of operand 1"}> : (index, index, index) -> ()
    "attn.check"(%arg8, %arg4, %arg4) <{subject = "the batch size of operand 2"}> : (index, index, index) -> ()
    "attn.check"(%arg9, %arg7, %arg7) <{subject = "the key length of operand 2"}> : (index, index, index) -> ()
    %3 = "attn.range"(%arg4) : (index) -> !attn.index_set
    %4 = "attn.range"(%0) : (index) -> !attn.index_set
    %5 = "attn.part"(%arg5, %2) <{mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (index, index) -> !attn.index_set
    %6 = "tensor.empty"(%arg6, %arg7) : (index, index) -> tensor<?x1x?x256xbf16>
    %7 = "attn.all_gather"(%arg1, %6) <{dim = 2 : i64, mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (tensor<?x1x?x256xbf16>, tensor<?x1x?x256xbf16>) -> tensor<?x1x?x256xbf16>
    %8 = "attn.range"(%1) : (index) -> !attn.index_set
    %9 = "attn.range"(%arg7) : (index) -> !attn.index_set
    %10 = "tensor.empty"(%arg8, %arg9) : (index, index) -> tensor<?x1x?x256xbf16>
    %11 = "attn.all_gather"(%arg2, %10) <{dim = 2 : i64, mesh = @mesh, split = #attn.split<{cp} zigzag>}> : (tensor<?x1x?x256xbf16>, tensor<?x1x?x256xbf16>) -> tensor<?x1x?x256xbf16>
    %12 = "attn.count"(%5) : (!attn.index_set) -> index
    %13 = "tensor.empty"(%arg4, %12) : (index, index) -> tensor<?x8x?x256xbf16>
    %14 = "attn.count"(%5) : (!attn.index_set) -> index
    %15 = "tensor.empty"(%arg4, %14) : (index, index) -> tensor<?x8x?xf32>
    %16 = "attn.variant"() ({
    }, {
    ^bb0(%arg11: index, %arg12: index, %arg13: index, %arg14: index, %arg15: tensor<?xi32>):
      %18 = "tensor.extract"(%arg15, %arg11) : (tensor<?xi32>, index) -> i32
      %19 = "arith.index_cast"(%18) : (i32) -> index
      %20 = "arith.cmpi"(%arg14, %19) <{predicate = 2 : i64}> : (index, index) -> i1
      %21 = "arith.cmpi"(%arg14, %arg13) <{predicate = 3 : i64}> : (index, index) -> i1
      %22 = "arith.ori"(%20, %21) : (i1, i1) -> i1
      "attn.yield"(%22) : (i1) -> ()
    }) : () -> !attn.variant
    %17:2 = "attn.local_sdpa"(%3, %4, %5, %8, %9, %arg5, %arg7, %arg0, %7, %11, %13, %15, %arg3, %16) <{clause_names = ["capture", "variant"], group_size = 8 : i64, scale = 6.250000e-02 : f64}> : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set, index, index, tensor<?x8x?x256xbf16>, tensor<?x1x?x256xbf16>, tensor<?x1x?x256xbf16>, tensor<?x8x?x256xbf16>, tensor<?x8x?xf32>, tensor<?xi32>, !attn.variant) -> (tensor<?x8x?x256xbf16>, tensor<?x8x?xf32>)
    "func.return"(%17#0, %arg4, %arg5) : (tensor<?x8x?x256xbf16>, index, index) -> ()
  }) {attn.partitioned} : () -> ()
}) : () -> ()

