// RUN: attn-opt %s --attn-decompose | FileCheck %s --implicit-check-not=attn.sdpa --implicit-check-not=attn.update_cache

// The local ops of a ring go too, and its transfers stay.
// RUN: attn-opt %s --attn-shard-pipeline=decompose \
// RUN:   | FileCheck %s --check-prefix=LOCAL --implicit-check-not=attn.local_ --implicit-check-not=attn.merge

attn.mesh @mesh <cp = 2>

!q = tensor<1x4x6x8xbf16>
!kv = tensor<1x2x10x8xbf16>
!lse = tensor<1x4x6xf32>

// All scores exist at once, in f32, and only the result is rounded.
// CHECK-LABEL: @forward
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<1x4x6x10xf32>)
// CHECK: math.tanh
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: math.log
// CHECK: arith.truncf %{{.*}} : f32 to bf16
// LOCAL-LABEL: @forward
// LOCAL: attn.start
// LOCAL: math.tanh
// LOCAL: attn.wait
func.func @forward(%q: !q {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>},
                   %k: !kv {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>}, %v: !kv) -> (!q, !lse) {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal>, softcap = 5.0, strategy = #attn.strategy<ring>}
      : (!q, !kv, !kv) -> (!q, !lse)
  return %out, %lse : !q, !lse
}

// The weights come from `lse`, so no maximum is sought.
// CHECK-LABEL: @backward
// CHECK-NOT: arith.maximumf
// CHECK: math.exp
// CHECK-NOT: arith.maximumf
// CHECK: return %{{.*}} : tensor<1x2x10x8xbf16>
func.func @backward(%q: !q, %k: !kv, %v: !kv, %out: !q, %lse: !lse, %dout: !q) -> !kv {
  %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout : (!q, !kv, !kv, !q, !lse, !q) -> (!q, !kv, !kv)
  return %dv : !kv
}

// CHECK-LABEL: @cache
// CHECK: cf.assert {{.*}}capacity
func.func @cache(%cache: !kv, %rows: tensor<1x2x1x8xbf16>, %starts: tensor<1xi32>) -> !kv {
  %new = attn.update_cache %cache, %rows at %starts : !kv, tensor<1x2x1x8xbf16>, tensor<1xi32>
  return %new : !kv
}
