// Training Llama 3 8B on documents packed into one sequence. %ids gives each
// token's document, or -1 for padding. Tiles between different documents are
// skipped on the device, so a new packing needs no preparation.

attn.mesh @mesh <dp = 2, cp = 2>

!q = tensor<?x32x?x128xbf16>
!kv = tensor<?x8x?x128xbf16>
!lse = tensor<?x32x?xf32>
!ids = tensor<?x?xi32>
#split = #attn.sharding<@mesh, [{dp}, {}, {cp} zigzag, {}]>

func.func @main(%q: !q {attn.sharding = #split}, %k: !kv, %v: !kv, %ids: !ids, %dout: !q)
    -> (!q, !q, !kv, !kv) {
  %out, %lse = attn.sdpa %q, %k, %v segments(%ids, %ids : !ids, !ids) {mask = #attn.mask<causal>}
      : (!q, !kv, !kv) -> (!q, !lse)
  %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout
      segments(%ids, %ids : !ids, !ids) {mask = #attn.mask<causal>}
      : (!q, !kv, !kv, !q, !lse, !q) -> (!q, !kv, !kv)
  return %out, %dq, %dk, %dv : !q, !q, !kv, !kv
}
