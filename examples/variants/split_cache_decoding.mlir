// Llama 3 70B decoding a token, or a few drafted ones, against a cache that is
// dealt out to four ranks in pages of 64. The cache never moves: the ranks merge
// their partial results. %key_lengths counts each sequence's rows, the new ones
// included; the rows beyond may hold anything.

attn.mesh @mesh <cp = 4>

!q = tensor<?x64x?x128xbf16>
!cache = tensor<?x8x?x128xbf16>
!lse = tensor<?x64x?xf32>
!lengths = tensor<?xi32>
#whole = #attn.sharding<@mesh, [{}, {}, {}, {}]>
#pages = #attn.sharding<@mesh, [{}, {}, {cp} striped 64, {}]>

func.func @main(%q: !q {attn.sharding = #whole}, %k: !cache {attn.sharding = #pages},
                %v: !cache {attn.sharding = #pages}, %key_lengths: !lengths)
    -> (!q {attn.sharding = #whole}) {
  %out, %lse = attn.sdpa %q, %k, %v key_lengths(%key_lengths : !lengths)
      {mask = #attn.mask<causal, bottom_right>, strategy = #attn.strategy<split_kv>}
      : (!q, !cache, !cache) -> (!q, !lse)
  return %out : !q
}
