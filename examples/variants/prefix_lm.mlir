// A prefix-LM with PaliGemma 3B's heads: every token sees the image and the
// prompt, whose length varies over the batch, and the rest is causal. The
// compiler finds the empty and the full tiles from the region.

attn.mesh @mesh <cp = 4>

!q = tensor<?x8x?x256xbf16>
!kv = tensor<?x1x?x256xbf16>
!lse = tensor<?x8x?xf32>
!prefixes = tensor<?xi32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp} zigzag, {}]>

func.func @main(%q: !q {attn.sharding = #rows}, %k: !kv, %v: !kv, %prefixes: !prefixes) -> !q {
  %out, %lse = attn.sdpa %q, %k, %v captures(%prefixes : !prefixes) : (!q, !kv, !kv) -> (!q, !lse)
  where {
  ^bb0(%b: index, %h: index, %i: index, %j: index, %lengths: !prefixes):
    %length = tensor.extract %lengths[%b] : !prefixes
    %end = arith.index_cast %length : i32 to index
    %in_prefix = arith.cmpi slt, %j, %end : index
    %is_past = arith.cmpi sle, %j, %i : index
    %is_seen = arith.ori %in_prefix, %is_past : i1
    attn.yield %is_seen : i1
  }
  return %out : !q
}
