// Training a window layer of gpt-oss. Each head has a learned logit that takes
// its share of the softmax and has no value. It counts once however the keys
// are split, and its gradient is summed over the ranks.

attn.mesh @mesh <cp = 2, tp = 2>

!q = tensor<?x64x?x64xbf16>
!kv = tensor<?x8x?x64xbf16>
!lse = tensor<?x64x?xf32>
!sinks = tensor<64xf32>
#split = #attn.sharding<@mesh, [{}, {tp}, {cp}, {}]>
#window = #attn.mask<causal, window = [127, 0]>

func.func @main(%q: !q {attn.sharding = #split}, %k: !kv, %v: !kv, %sinks: !sinks, %dout: !q)
    -> (!q, !q, !kv, !kv, !sinks) {
  %out, %lse = attn.sdpa %q, %k, %v sinks(%sinks : !sinks) {mask = #window}
      : (!q, !kv, !kv) -> (!q, !lse)
  %dq, %dk, %dv, %dsinks = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout
      sinks(%sinks : !sinks) {mask = #window}
      : (!q, !kv, !kv, !q, !lse, !q) -> (!q, !kv, !kv, !sinks)
  return %out, %dq, %dk, %dv, %dsinks : !q, !q, !kv, !kv, !sinks
}
