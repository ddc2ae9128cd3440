// LongNet's dilated attention. A branch [w, r] attends within segments of w, on
// every r-th position from an offset that depends on the head. Only the rows
// that a branch selects are computed on, or sent.

attn.mesh @mesh <cp = 4>

!qkv = tensor<?x12x?x64xbf16>
!lse = tensor<?x12x?xf32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>
#dilated = #attn.mask<causal, dilated = [[2048, 1], [4096, 2], [8192, 4], [16384, 6], [32768, 12]]>

func.func @main(%q: !qkv {attn.sharding = #rows}, %k: !qkv, %v: !qkv) -> !qkv {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #dilated} : (!qkv, !qkv, !qkv) -> (!qkv, !lse)
  return %out : !qkv
}
