// RUN: attn-opt %s --attn-raise | FileCheck %s

!t = tensor<1x2x16x8xf32>
!scores = tensor<1x2x16x16xf32>
#by_keys = {
  indexing_maps = [affine_map<(b, h, i, j, d) -> (b, h, i, d)>, affine_map<(b, h, i, j, d) -> (b, h, j, d)>,
                   affine_map<(b, h, i, j, d) -> (b, h, i, j)>],
  iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}
#by_values = {
  indexing_maps = [affine_map<(b, h, i, d, j) -> (b, h, i, j)>, affine_map<(b, h, i, d, j) -> (b, h, j, d)>,
                   affine_map<(b, h, i, d, j) -> (b, h, i, d)>],
  iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}
#each = {
  indexing_maps = [affine_map<(b, h, i, j) -> (b, h, i, j)>, affine_map<(b, h, i, j) -> (b, h, i, j)>],
  iterator_types = ["parallel", "parallel", "parallel", "parallel"]}

// CHECK-LABEL: @plain
// CHECK-NEXT: %[[OUT:.*]], %{{.*}} = attn.sdpa %arg0, %arg1, %arg2 {scale = 2.500000e-01
// CHECK-NEXT: return %[[OUT]]
func.func @plain(%q: !t, %k: !t, %v: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !scores
  %products = linalg.generic #by_keys ins(%q, %k : !t, !t) outs(%zeros : !scores) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !scores
  %scores = linalg.generic #each ins(%products : !scores) outs(%zeros : !scores) {
  ^bb0(%product: f32, %unused: f32):
    %scale = arith.constant 0.25 : f32
    %scaled = arith.mulf %product, %scale : f32
    linalg.yield %scaled : f32
  } -> !scores
  %weights = linalg.softmax dimension(3) ins(%scores : !scores) outs(%zeros : !scores) -> !scores
  %start = arith.constant dense<0.0> : !t
  %out = linalg.generic #by_values ins(%weights, %v : !scores, !t) outs(%start : !t) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !t
  return %out : !t
}

// CHECK-LABEL: @causal
// CHECK-NEXT: attn.sdpa %arg0, %arg1, %arg2 {mask = #attn.mask<causal>, scale = 2.500000e-01
// CHECK-NEXT: return
func.func @causal(%q: !t, %k: !t, %v: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !scores
  %products = linalg.generic #by_keys ins(%q, %k : !t, !t) outs(%zeros : !scores) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !scores
  %scores = linalg.generic #each ins(%products : !scores) outs(%zeros : !scores) {
  ^bb0(%product: f32, %unused: f32):
    %scale = arith.constant 0.25 : f32
    %scaled = arith.mulf %product, %scale : f32
    %i = linalg.index 2 : index
    %j = linalg.index 3 : index
    %is_seen = arith.cmpi sle, %j, %i : index
    %minus_infinity = arith.constant 0xFF800000 : f32
    %masked = arith.select %is_seen, %scaled, %minus_infinity : f32
    linalg.yield %masked : f32
  } -> !scores
  %weights = linalg.softmax dimension(3) ins(%scores : !scores) outs(%zeros : !scores) -> !scores
  %start = arith.constant dense<0.0> : !t
  %out = linalg.generic #by_values ins(%weights, %v : !scores, !t) outs(%start : !t) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !t
  return %out : !t
}

// CHECK-LABEL: @softmax_over_queries
// CHECK-NOT: attn.sdpa
// CHECK: return
func.func @softmax_over_queries(%q: !t, %k: !t, %v: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !scores
  %products = linalg.generic #by_keys ins(%q, %k : !t, !t) outs(%zeros : !scores) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !scores
  %scores = linalg.generic #each ins(%products : !scores) outs(%zeros : !scores) {
  ^bb0(%product: f32, %unused: f32):
    %scale = arith.constant 0.25 : f32
    %scaled = arith.mulf %product, %scale : f32
    linalg.yield %scaled : f32
  } -> !scores
  %weights = linalg.softmax dimension(2) ins(%scores : !scores) outs(%zeros : !scores) -> !scores
  %start = arith.constant dense<0.0> : !t
  %out = linalg.generic #by_values ins(%weights, %v : !scores, !t) outs(%start : !t) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !t
  return %out : !t
}
