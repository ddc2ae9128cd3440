// A global layer of Gemma 2 27B: scores are scaled by 1 / sqrt(144), and then
// squashed to 50 tanh(s / 50). Its local layers add window = [4095, 0].

attn.mesh @mesh <cp = 2, tp = 2>

!q = tensor<?x32x?x128xbf16>
!kv = tensor<?x16x?x128xbf16>
!lse = tensor<?x32x?xf32>
#split = #attn.sharding<@mesh, [{}, {tp}, {cp} zigzag, {}]>

func.func @main(%q: !q {attn.sharding = #split}, %k: !kv, %v: !kv) -> !q {
  %out, %lse = attn.sdpa %q, %k, %v
      {mask = #attn.mask<causal>, scale = 0.08333333333333333, softcap = 50.0}
      : (!q, !kv, !kv) -> (!q, !lse)
  return %out : !q
}
