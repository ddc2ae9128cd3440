attn.mesh @mesh <cp = 2>

!x = tensor<1x2x1x64xf32>
!cache = tensor<1x2x32x64xf32>
!count = tensor<1xi32>

func.func @main(
    %cache: !cache {attn.aliases_result = 0, attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} striped 2, {}]>},
    %x: !x {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>}, %start: !count, %end: !count)
    -> (!cache, !x {attn.sharding = #attn.sharding<@mesh, [{}, {}, {}, {}]>}) {
  %new = attn.update_cache %cache, %x at %start : !cache, !x, !count
  %out, %lse = attn.sdpa %x, %new, %new key_lengths(%end : !count) : (!x, !cache, !cache) -> (!x, tensor<1x2x1xf32>)
  return %new, %out : !cache, !x
}
