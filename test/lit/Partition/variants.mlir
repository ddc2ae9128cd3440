// RUN: attn-opt %s --attn-shard-pipeline | FileCheck %s

!t = tensor<1x8x256x16xf16>
!lse = tensor<1x8x256xf32>
!bias = tensor<1x8x256x256xf16>
!shared = tensor<1x1x256x256xf16>
!ids = tensor<1x256xi32>
!sinks = tensor<8xf32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>
#heads = #attn.sharding<@mesh, [{}, {cp}, {}, {}]>

attn.mesh @mesh <cp = 4>

// The bias follows the queries and stays. Each step picks its keys' columns.
// CHECK-LABEL: @bias_in_a_ring(
// CHECK-SAME: %arg3: tensor<1x8x64x256xf16>
// CHECK-NOT: attn.{{all_|exchange}}
// CHECK: scf.for
// CHECK: %[[COLUMNS:.*]] = attn.pick dims [3] {{.*}} ins(%arg3 :
// CHECK: attn.local_sdpa_partial {{.*}} bias(%[[COLUMNS]] :
func.func @bias_in_a_ring(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t, %bias: !bias) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v bias(%bias : !bias) {strategy = #attn.strategy<ring>} : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// A sink joins once, in the last step. All steps share the softcap.
// CHECK-LABEL: @sinks_in_a_ring(
// CHECK: %[[VARIANT:.*]] = attn.variant {softcap = 3.000000e+01 : f64}
// CHECK-COUNT-2: attn.local_sdpa_partial {{.*}}xf16>) variant(%[[VARIANT]]) outs
// CHECK: attn.local_sdpa_finish {{.*}} sinks(%arg3 :
func.func @sinks_in_a_ring(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t, %sinks: !sinks) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v sinks(%sinks : !sinks) {softcap = 30.0, strategy = #attn.strategy<ring>}
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// CHECK-LABEL: @clauses_follow_heads(
// CHECK-SAME: %arg1: tensor<1x2x256x256xf16>
// CHECK-SAME: %arg2: tensor<2xf32>
// CHECK-SAME: %arg3: tensor<1x256xi32>
// CHECK-NOT: attn.{{all_|exchange}}
// CHECK: return
func.func @clauses_follow_heads(%x: !t {attn.sharding = #heads}, %bias: !bias, %sinks: !sinks, %ids: !ids) -> !t {
  %out, %lse = attn.sdpa %x, %x, %x bias(%bias : !bias) sinks(%sinks : !sinks) segments(%ids, %ids : !ids, !ids)
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// CHECK-LABEL: @shared_bias_is_summed_in_f32(
// CHECK-NOT: attn.local_sdpa_backward
// CHECK: %[[TERMS:.*]] = attn.local_bias_backward {{.*}} -> tensor<1x1x256x256xf32>
// CHECK: attn.all_reduce @mesh over ["cp"] ins(%[[TERMS]] : {{.*}} -> tensor<1x1x256x256xf16>
func.func @shared_bias_is_summed_in_f32(%x: !t {attn.sharding = #heads}, %lse: !lse, %bias: !shared) -> !shared {
  %0:4 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x bias(%bias : !shared)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !shared)
  return %0#3 : !shared
}

// CHECK-LABEL: @unused_gradients_cost_nothing(
// CHECK-NOT: attn.{{local_bias_backward|local_row_backward|all_reduce}}
// CHECK: return
func.func @unused_gradients_cost_nothing(%x: !t {attn.sharding = #heads}, %lse: !lse, %bias: !shared, %sinks: !sinks) -> !t {
  %0:5 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x bias(%bias : !shared) sinks(%sinks : !sinks)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !shared, !sinks)
  return %0#0 : !t
}

// K alone goes round first. Every later step takes the sums over all keys, and the sinks with them.
// CHECK-LABEL: @weights_are_summed_before_a_ring(
// CHECK: attn.start %{{[^ ,]+}} to
// CHECK: attn.local_weight_sums
// CHECK: %[[SUMS:[0-9]+]]:2 = scf.for
// CHECK: attn.local_weight_sums
// CHECK: attn.local_statistics {{.*}} sinks({{.*}} weight_sums(%[[SUMS]]#0 :
// CHECK: attn.start %{{[^ ,]+}}, %{{[^ ,]+}} to
// CHECK: attn.local_sdpa_terms {{.*}} weight_sums(%[[SUMS]]#0 :
func.func @weights_are_summed_before_a_ring(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t, %lse: !lse, %bias: !bias, %sinks: !sinks) -> !t {
  %0:5 = attn.sdpa_backward %q, %k, %v, %q, %lse, %q bias(%bias : !bias) sinks(%sinks : !sinks) {strategy = #attn.strategy<ring>}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !bias, !sinks)
  return %0#0 : !t
}

// CHECK-LABEL: @only_a_bias_or_a_score_needs_that(
// CHECK-NOT: weight_sums
// CHECK: return
func.func @only_a_bias_or_a_score_needs_that(%q: !t {attn.sharding = #rows}, %lse: !lse, %ids: !ids, %sinks: !sinks) -> !t {
  %0:4 = attn.sdpa_backward %q, %q, %q, %q, %lse, %q segments(%ids, %ids : !ids, !ids) sinks(%sinks : !sinks)
      {softcap = 30.0, strategy = #attn.strategy<ring>} : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !sinks)
  return %0#0 : !t
}
