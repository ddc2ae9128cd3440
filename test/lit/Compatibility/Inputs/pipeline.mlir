attn.mesh @mesh <pp = 2, cp = 2> {attn.micro_batches = 4}

!x = tensor<?x8x1x64xbf16>
!lse = tensor<?x8x1xf32>
!cache = tensor<?x8x?x64xbf16>
!counts = tensor<?xi32>

func.func private @layer(%x: !x, %cache: !cache, %starts: !counts, %ends: !counts) -> (!x, !cache) {
  %new = attn.update_cache %cache, %x at %starts : !cache, !x, !counts
  %out, %lse = attn.sdpa %x, %new, %new key_lengths(%ends : !counts) : (!x, !cache, !cache) -> (!x, !lse)
  return %out, %new : !x, !cache
}

func.func @main(
    %x: !x {attn.typical_shape = array<i64: 16, 8, 1, 64>}, %starts: !counts, %ends: !counts,
    %first: !cache {attn.aliases_result = 1,
                    attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 0}>},
    %second: !cache {attn.aliases_result = 2,
                     attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, {}] on {pp = 1}>})
    -> (!x, !cache, !cache) {
  %y, %new_first = call @layer(%x, %first, %starts, %ends) : (!x, !cache, !counts, !counts) -> (!x, !cache)
  %z, %new_second = call @layer(%y, %second, %starts, %ends) : (!x, !cache, !counts, !counts) -> (!x, !cache)
  return %z, %new_first, %new_second : !x, !cache, !cache
}
