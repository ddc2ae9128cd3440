// Llama 3 70B's attention over 32k tokens on eight ranks, each query seeing the
// last 8k. The strategy is left to the compiler; --explain shows its choice.

attn.mesh @mesh <cp = 8>

!q = tensor<1x64x32768x128xbf16>
!kv = tensor<1x8x32768x128xbf16>

func.func @main(%q: !q {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>},
                %k: !kv, %v: !kv) -> !q {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal, window = [8191, 0]>}
      : (!q, !kv, !kv) -> (!q, tensor<1x64x32768xf32>)
  return %out : !q
}
