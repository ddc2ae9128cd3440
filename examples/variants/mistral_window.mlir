// Mistral 7B: each query sees itself and the 4,095 keys before it. With
// bottom_right the queries are the last positions, so the same library serves a
// whole prompt and a chunk after a cache. Only keys in a rank's window travel.

attn.mesh @mesh <cp = 4>

!q = tensor<?x32x?x128xbf16>
!kv = tensor<?x8x?x128xbf16>
!lse = tensor<?x32x?xf32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>

func.func @main(%q: !q {attn.sharding = #rows}, %k: !kv, %v: !kv) -> !q {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal, bottom_right, window = [4095, 0]>}
      : (!q, !kv, !kv) -> (!q, !lse)
  return %out : !q
}
