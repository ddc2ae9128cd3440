module {
  attn.mesh @mesh <pp = 2, cp = 2> {attn.micro_batches = 4 : i64}
  func.func @step(%arg0: tensor<?x2x?x16xf16> {attn.aliases_result = 0 : i64, attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, ?] on {pp = 1}>}, %arg1: tensor<?x2x?x16xf16>, %arg2: tensor<?xi32>) -> tensor<?x2x?x16xf16> {
    %0 = attn.update_cache %arg0, %arg1 at %arg2 : tensor<?x2x?x16xf16>, tensor<?x2x?x16xf16>, tensor<?xi32>
    return %0 : tensor<?x2x?x16xf16>
  }
  func.func @local(%arg0: tensor<?xf32>) -> tensor<?xf32> {
    %micro_batch = attn.micro_batch
    %0 = attn.hand_over %arg0(%micro_batch) from {pp = 0} to {pp = 1} : tensor<?xf32>
    return %0 : tensor<?xf32>
  }
}

