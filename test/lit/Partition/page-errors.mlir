// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-shard-pipeline

attn.mesh @mesh <cp = 2>
!pool = tensor<6x2x4x16xf16>
!rows = tensor<2x2x1x16xf16>
func.func @f(%pool: !pool {attn.sharding = #attn.sharding<@mesh, [{cp}, {}, {}, {}]>},
             %rows: !rows, %starts: tensor<2xi32>, %table: tensor<2x3xi32>) -> !pool {
  // expected-error @below {{cannot write into a pool that is split along its pages}}
  %0 = attn.update_pages %pool, %rows at %starts through %table
      : !pool, !rows, tensor<2xi32>, tensor<2x3xi32>
  return %0 : !pool
}

// -----

attn.mesh @mesh <cp = 2>
!pool = tensor<6x2x4x16xf16>
!q = tensor<2x2x8x16xf16>
func.func @f(%pool: !pool {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>},
             %q: !q, %table: tensor<2x3xi32>) -> !q {
  // expected-error @below {{which would move all its pages; use split_kv}}
  %0:2 = attn.sdpa %q, %pool, %pool pages(%table : tensor<2x3xi32>)
      {strategy = #attn.strategy<cp = ring>} : (!q, !pool, !pool) -> (!q, tensor<2x2x8xf32>)
  return %0#0 : !q
}
