!t = tensor<1x4x?x16xf16>
!lse = tensor<1x4x?xf32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>
#heads = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>

attn.mesh @mesh <cp = 2>

func.func @ring(%x: !t {attn.sharding = #rows}, %dlse: !lse) -> (!t, !t) {
  %out, %lse = attn.sdpa %x, %x, %x {mask = #attn.mask<causal>, scale = 0.5, strategy = #attn.strategy<ring>}
      : (!t, !t, !t) -> (!t, !lse)
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %out, %lse, %x dlse(%dlse : !lse)
      {deterministic, mask = #attn.mask<causal>, scale = 0.5, strategy = #attn.strategy<ring>}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dq, %dv : !t, !t
}

func.func @heads(%x: !t {attn.sharding = #heads}) -> !t {
  %out, %lse = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse)
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %out, %lse, %x : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dk : !t
}
