// RUN: attn-compile %s --explain | FileCheck %s

// At the typical extents a ring would send less, but a step has one query.
// CHECK: Strategy {{.*}}cp = split_kv
// CHECK-NEXT: Why {{.*}}The keys are a cache

attn.mesh @mesh <cp = 2>

!t = tensor<?x4x?x64xf32>
!counts = tensor<?xi32>

func.func @main(%cache: !t {attn.aliases_result = 1, attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp} striped 64, {}]>},
                %x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>}, %starts: !counts, %ends: !counts) -> (!t, !t) {
  %new = attn.update_cache %cache, %x at %starts : !t, !t, !counts
  %out, %lse = attn.sdpa %x, %new, %new key_lengths(%ends : !counts) {mask = #attn.mask<causal, bottom_right>}
      : (!t, !t, !t) -> (!t, tensor<?x4x?xf32>)
  return %out, %new : !t, !t
}
