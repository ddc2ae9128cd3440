// RUN: attn-opt %s --attn-partition --attn-buffer-pipeline | FileCheck %s \
// RUN:   --implicit-check-not=memref.copy --implicit-check-not=linalg.generic

!tokens = tensor<2x10x32xf32>
!split = tensor<2x10x4x8xf32>
!heads = tensor<2x4x10x8xf32>
!w = tensor<32x32xf32>
#x = affine_map<(b, s, e, f) -> (b, s, e)>
#w = affine_map<(b, s, e, f) -> (e, f)>
#y = affine_map<(b, s, e, f) -> (b, s, f)>

// The transposes are views, and the three elementwise ops one kernel.
// CHECK-LABEL: @layer
// CHECK: attn_rt.matmul
// CHECK: %[[Q:.*]] = attn_rt.permute %{{.*}} [0, 2, 1, 3]
// CHECK: %[[OUT:.*]] = attn_rt.permute %{{.*}} [0, 2, 1, 3]
// CHECK: attn.local_sdpa {{.*}} ins(%[[Q]], %[[Q]], %[[Q]] : {{.*}} outs(%[[OUT]],
// CHECK: attn_rt.matmul
// CHECK: linalg.generic
func.func @layer(%x: !tokens, %w: !w) -> !tokens {
  %zeros = arith.constant dense<0.0> : !tokens
  %flat = linalg.contract indexing_maps = [#x, #w, #y] ins(%x, %w : !tokens, !w) outs(%zeros : !tokens) -> !tokens
  %split = tensor.expand_shape %flat [[0], [1], [2, 3]] output_shape [2, 10, 4, 8] : !tokens into !split
  %empty = tensor.empty() : !heads
  %q = linalg.transpose ins(%split : !split) outs(%empty : !heads) permutation = [0, 2, 1, 3]
  %out, %lse = attn.sdpa %q, %q, %q : (!heads, !heads, !heads) -> (!heads, tensor<2x4x10xf32>)
  %back = linalg.transpose ins(%out : !heads) outs(%split : !split) permutation = [0, 2, 1, 3]
  %joined = tensor.collapse_shape %back [[0], [1], [2, 3]] : !split into !tokens
  %y = linalg.contract indexing_maps = [#x, #w, #y] ins(%joined, %w : !tokens, !w) outs(%zeros : !tokens) -> !tokens
  %sum = arith.addf %x, %y : !tokens
  %bent = math.tanh %sum : !tokens
  %gated = arith.mulf %bent, %x : !tokens
  return %gated : !tokens
}
