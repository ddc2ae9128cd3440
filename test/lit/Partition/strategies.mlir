// RUN: attn-opt %s --attn-shard-pipeline | FileCheck %s \
// RUN:   --implicit-check-not=attn.all_ --implicit-check-not=attn.exchange \
// RUN:   --implicit-check-not=attn.start --implicit-check-not=attn.wait

!t = tensor<1x8x256x16xf16>
!lse = tensor<1x8x256xf32>
#rows = #attn.sharding<@mesh, [{}, {}, {cp}, {}]>
#whole = #attn.sharding<@mesh, [{}, {}, {}, {}]>

attn.mesh @mesh <cp = 4, u = 2>

// Each transfer starts before a block is computed, and is waited for after.
// CHECK-LABEL: @ring(
// CHECK-NOT: attn.zeros
// CHECK: %[[K:.*]] = tensor.extract_slice %arg1
// CHECK: %[[V:.*]] = tensor.extract_slice %arg2
// CHECK: %[[FIRST:.*]] = attn.start %[[K]], %[[V]] to
// CHECK: %[[OWN:.*]] = attn.local_sdpa_partial queries {{.*}} ins(%arg0, %arg1, %arg2 :
// CHECK: %[[LOOP:.*]]:2 = scf.for {{.*}} to %c3{{.*}} iter_args(%[[SO_FAR:.*]] = %[[OWN]], %[[ARRIVING:.*]] = %[[FIRST]])
// CHECK: %[[BLOCK:.*]]:2 = attn.wait %[[ARRIVING]]
// CHECK: %[[NEXT:.*]] = attn.start
// CHECK: %[[MORE:.*]] = attn.local_sdpa_partial accumulate {{.*}} ins(%arg0, %[[BLOCK]]#0, %[[BLOCK]]#1 : {{.*}} outs(%[[SO_FAR]] :
// CHECK-NEXT: scf.yield %[[MORE]], %[[NEXT]]
// CHECK: %[[LAST:.*]]:2 = attn.wait %[[LOOP]]#1
// CHECK: attn.local_sdpa_finish {{.*}} ins(%arg0, %[[LAST]]#0, %[[LAST]]#1 : {{.*}} after(%[[LOOP]]#0 : tensor<1x1x8x64x20xf32>)
func.func @ring(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {strategy = #attn.strategy<ring>} : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// `auto` takes a ring, which has one step besides the own block.
// CHECK-LABEL: @halo(
// CHECK: %[[HALO:.*]] = attn.needed_keys {{.*}} {mask = #attn.mask<causal, window = [10, 0]>}
// CHECK: %[[ROWS:.*]] = attn.count %[[HALO]]{{$}}
// CHECK-NEXT: attn.start %{{.*}} to %{{.*}}, %[[ROWS]] along 2
// CHECK: attn.local_sdpa_partial
// CHECK-NOT: scf.for
// CHECK: attn.wait
// CHECK: attn.local_sdpa_finish
func.func @halo(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<causal, window = [10, 0]>}
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// Gradients go home in f32, and are rounded once.
// CHECK-LABEL: @ring_backward(
// CHECK: %[[STATISTICS:.*]] = attn.local_statistics ins(%arg3, %arg4, %arg5 :
// CHECK: attn.start
// CHECK: attn.local_sdpa_terms accumulate {{.*}} %[[STATISTICS]], %arg5 :
// CHECK: attn.start {{.*}} : tensor<1x8x?x16xf32>
// CHECK: scf.for
// CHECK: attn.wait
// CHECK: attn.start
// CHECK: %[[DK:.*]] = attn.local_sdpa_terms {{.*}} %[[STATISTICS]], %arg5 :
// CHECK: %[[RETURNED:.*]] = attn.wait %{{.*}} : tensor<1x8x?x16xf32>
// CHECK: attn.put add {{.*}} ins(%[[RETURNED]] :
// CHECK: attn.start %[[DK]] to
// CHECK: attn.wait
// CHECK: attn.local_sdpa_terms accumulate
// CHECK: attn.wait
// CHECK: %[[SUM:.*]] = attn.put add
// CHECK: attn.finish_gradient ins(%[[SUM]] : tensor<1x8x64x16xf32>) {{.*}} -> tensor<1x8x64x16xf16>
func.func @ring_backward(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t, %out: !t, %lse: !lse, %dout: !t) -> !t {
  %dq, %dk, %dv = attn.sdpa_backward %q, %k, %v, %out, %lse, %dout {strategy = #attn.strategy<ring>}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dk : !t
}

// CHECK-LABEL: @heads(
// CHECK-COUNT-3: attn.all_to_all @mesh gather 2 {cp} scatter 1 {cp} {{.*}} -> tensor<1x2x256x16xf16>
// CHECK: %[[RESULT:.*]]:2 = attn.local_sdpa queries
// CHECK: attn.all_to_all @mesh gather 1 {cp} scatter 2 {cp} ins(%[[RESULT]]#0 :
func.func @heads(%q: !t {attn.sharding = #rows}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {strategy = #attn.strategy<all_to_all>} : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// CHECK-LABEL: @split_kv(
// CHECK: %[[OWN:.*]] = attn.local_sdpa_partial queries {{.*}} ins(%arg0, %arg1, %arg2 :
// CHECK: %[[ALL:.*]] = attn.all_gather @mesh dim 0 {cp} ins(%[[OWN]] :
// CHECK: attn.merge ins(%[[ALL]] : tensor<4x1x8x256x20xf32>)
func.func @split_kv(%q: !t {attn.sharding = #whole}, %k: !t {attn.sharding = #rows}, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {strategy = #attn.strategy<split_kv>} : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// CHECK-LABEL: @hybrid(
// CHECK-COUNT-3: attn.exchange all_to_all {{.*}} -> tensor<1x4x64x16xf16>
// CHECK: attn.neighbor @mesh over ["cp"]
// CHECK: attn.start
// CHECK: attn.local_sdpa_partial
// CHECK: scf.for {{.*}} to %c3
// CHECK: attn.wait
// CHECK: attn.start
// CHECK: attn.local_sdpa_partial
// CHECK: attn.wait
// CHECK: %[[RESULT:.*]]:2 = attn.local_sdpa_finish
// CHECK: attn.exchange all_to_all {{.*}} ins(%[[RESULT]]#0 : {{.*}} -> tensor<1x8x32x16xf16>
func.func @hybrid(%q: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {cp, u}, {}]>}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {strategy = #attn.strategy<cp = ring, u = all_to_all>}
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// The dense branch stores. The other runs on views, once for each offset.
// CHECK-LABEL: @dilated(
// CHECK: attn.local_sdpa_partial queries {{.*}} ins(%arg0, %arg1, %arg2 :
// CHECK-SAME{LITERAL}: mask = #attn.mask<dilated = [[32, 1]]>
// CHECK: %[[ALL:.*]] = scf.for %[[CLASS:.*]] = %c0 to %c4
// CHECK: %[[HEADS:.*]] = attn.dilate %{{.*}} by [4, 4] at %[[CLASS]]
// CHECK: %[[ROWS:.*]] = attn.dilate %{{.*}} by [128, 4]
// CHECK: %[[Q:.*]] = tensor.extract_slice %arg0
// CHECK: %[[MORE:.*]] = attn.local_sdpa_partial accumulate queries [%{{.*}}, %[[HEADS]], %[[ROWS]]] {{.*}} ins(%[[Q]],
// CHECK-SAME{LITERAL}: mask = #attn.mask<dilated = [[128, 1]]>
// CHECK: tensor.insert_slice %[[MORE]] into
// CHECK: attn.merge ins(%[[ALL]] :
func.func @dilated(%q: !t, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<dilated = [[128, 4], [32, 1]]>}
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}

// Where the rate does not divide the segment, the rows are packed.
// CHECK-LABEL: @unevenly_dilated(
// CHECK: attn.zeros
// CHECK: %[[Q:.*]] = attn.take {{.*}} ins(%arg0 :
// CHECK: %[[MORE:.*]] = attn.local_sdpa_partial accumulate {{.*}} ins(%[[Q]],
// CHECK: attn.put {{.*}} ins(%[[MORE]] :
func.func @unevenly_dilated(%q: !t, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v {mask = #attn.mask<dilated = [[128, 3]]>}
      : (!t, !t, !t) -> (!t, !lse)
  return %out : !t
}
