// RUN: attn-opt %s --split-input-file --attn-shard-pipeline=all-functions --attn-buffer-pipeline \
// RUN:   | FileCheck %s

attn.mesh @mesh <dp = 2>
#whole = #attn.sharding<@mesh, [{}, {}]>
!t = tensor<64x64xf32>

// The sum of a weight's gradient takes a half beside each of the next two products.
// CHECK-LABEL: @gradients
// CHECK: attn_rt.matmul
// CHECK: %[[SUM:.*]] = attn_rt.start_exchange all_reduce
// CHECK: attn_rt.matmul
// CHECK: attn_rt.advance %[[SUM]]
// CHECK: attn_rt.matmul
// CHECK: attn_rt.await %[[SUM]]
func.func @gradients(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {dp}]>},
                     %dy: !t {attn.sharding = #attn.sharding<@mesh, [{dp}, {}]>},
                     %w: !t {attn.sharding = #whole}) -> (!t {attn.sharding = #whole}, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %dw = linalg.matmul ins(%x, %dy : !t, !t) outs(%zeros : !t) -> !t
  %dx = linalg.matmul ins(%dy, %w : !t, !t) outs(%zeros : !t) -> !t
  %earlier = linalg.matmul ins(%dx, %w : !t, !t) outs(%zeros : !t) -> !t
  return %dw, %earlier : !t, !t
}

// -----

attn.mesh @mesh <dp = 2> {attn.memory_limit = 1.0e9}
#whole = #attn.sharding<@mesh, [{}, {}]>
!t = tensor<64x64xf32>

// CHECK-LABEL: @under_a_memory_limit
// CHECK: %[[SUM:.*]] = attn_rt.start_exchange all_reduce
// CHECK-NOT: attn_rt.matmul
// CHECK: attn_rt.await %[[SUM]]
// CHECK: attn_rt.matmul
func.func @under_a_memory_limit(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {dp}]>},
                                %dy: !t {attn.sharding = #attn.sharding<@mesh, [{dp}, {}]>},
                                %w: !t {attn.sharding = #whole}) -> (!t {attn.sharding = #whole}, !t) {
  %zeros = arith.constant dense<0.0> : !t
  %dw = linalg.matmul ins(%x, %dy : !t, !t) outs(%zeros : !t) -> !t
  %dx = linalg.matmul ins(%dy, %w : !t, !t) outs(%zeros : !t) -> !t
  return %dw, %dx : !t, !t
}

// -----

attn.mesh @mesh <tp = 2>
#whole = #attn.sharding<@mesh, [{}, {}]>
!t = tensor<4096x4096xbf16>

// A sum that is needed at once travels in chunks, beside the rest of its own product.
// CHECK-LABEL: @row_parallel
// CHECK: scf.for
// CHECK: attn_rt.await
// CHECK: attn_rt.advance
// CHECK: attn_rt.start_exchange all_reduce sum {{.*}} ins(%{{.*}} : memref<?x4096xbf16
// CHECK: attn_rt.matmul
func.func @row_parallel(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {tp}]>}, %w: !t)
    -> (!t {attn.sharding = #whole}) {
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}
