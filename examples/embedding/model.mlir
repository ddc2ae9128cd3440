attn.mesh @mesh <cp = 2, tp = 2>

!x = tensor<1x4x?x16xf32>

// One annotation, at the far end. It reaches %x and %rates through the rule of toy.decay.
func.func @main(%x: !x, %rates: tensor<4xf32>)
    -> (!x {attn.sharding = #attn.sharding<@mesh, [{}, {tp}, {cp} zigzag, {}]>}) {
  %faded = toy.decay %x by %rates : !x, tensor<4xf32>
  %out, %lse = attn.sdpa %faded, %faded, %faded {mask = #attn.mask<causal>, strategy = #attn.strategy<ring>}
      : (!x, !x, !x) -> (!x, tensor<1x4x?xf32>)
  return %out : !x
}
