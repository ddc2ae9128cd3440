// ALiBi as in BLOOM 7B1: a score falls with the distance to its key, by a slope
// of 2^(-(h + 1) / 4) for head h. The region is inlined into the kernel, so no
// bias is stored, and its indices are global under any sharding.

attn.mesh @mesh <cp = 2, tp = 2>

!qkv = tensor<?x32x?x128xbf16>
!lse = tensor<?x32x?xf32>
!slopes = tensor<32xf32>
#split = #attn.sharding<@mesh, [{}, {tp}, {cp} zigzag, {}]>

func.func @main(%q: !qkv {attn.sharding = #split}, %k: !qkv, %v: !qkv, %slopes: !slopes) -> !qkv {
  %out, %lse = attn.sdpa %q, %k, %v captures(%slopes : !slopes) {mask = #attn.mask<causal>}
      : (!qkv, !qkv, !qkv) -> (!qkv, !lse)
  score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %table: !slopes):
    %slope = tensor.extract %table[%h] : !slopes
    %behind = arith.subi %i, %j : index
    %steps = arith.index_cast %behind : index to i32
    %distance = arith.sitofp %steps : i32 to f32
    %penalty = arith.mulf %slope, %distance : f32
    %score = arith.subf %s, %penalty : f32
    attn.yield %score : f32
  }
  return %out : !qkv
}
