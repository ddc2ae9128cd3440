"builtin.module"() ({
  "attn.mesh"() <{axis_names = ["a", "b"], axis_sizes = array<i64: 2, 2>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{function_type = (index) -> !attn.index_set, sym_name = "index_sets"}> ({
  ^bb0(%arg0: index):
    %0 = "attn.rank"() : () -> index
    %1 = "attn.range"(%arg0) : (index) -> !attn.index_set
    %2 = "attn.part"(%arg0, %0) <{mesh = @mesh, split = #attn.split<{a} weights [3, 1]>}> : (index, index) -> !attn.index_set
    %3 = "attn.groups"(%2) <{size = 4 : i64}> : (!attn.index_set) -> !attn.index_set
    %4 = "attn.count"(%3) : (!attn.index_set) -> index
    %5 = "attn.run"(%0, %4, %arg0, %4) : (index, index, index, index) -> !attn.index_set
    "attn.check"(%4, %0, %arg0) <{subject = "the batch"}> : (index, index, index) -> ()
    "func.return"(%5) : (!attn.index_set) -> ()
  }) {split = #attn.split<{b, a} striped 4>} : () -> ()
}) : () -> ()

