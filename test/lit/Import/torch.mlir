// RUN: attn-opt %s --attn-import --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @scan
// CHECK-NEXT:  attn.scan mulf %arg0 along 1 : tensor<2x?xf32>
func.func @scan(%x: tensor<2x?xf32>, %one: tensor<2xf32>) -> tensor<2x?xf32> {
  %y:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%x : tensor<2x?xf32>) outs(%x, %one : tensor<2x?xf32>, tensor<2xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> tensor<2x?xf32>, tensor<2xf32>
  return %y#0 : tensor<2x?xf32>
}

// CHECK-LABEL: @rows
// CHECK:       attn.scatter addf %arg0 into %arg2[%{{.*}}, dim 1] : tensor<5x8xf32>, tensor<9x8xf32>, tensor<5x1xi64>
func.func @rows(%x: tensor<5x8xf32>, %i: tensor<5x1xi32>, %w: tensor<9x8xf32>) -> tensor<9x8xf32> {
  %y = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false) ins(%x, %i : tensor<5x8xf32>, tensor<5x1xi32>) outs(%w : tensor<9x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %b, %a : f32
    tm_tensor.yield %c : f32
  } -> tensor<9x8xf32>
  return %y : tensor<9x8xf32>
}

// CHECK-LABEL: @defined
// CHECK-NEXT:  arith.negf
func.func private @defined(f32) -> f32 attributes {
  attnc.source = "func.func @main(%x: f32) -> f32 {\n%y = arith.negf %x : f32\nreturn %y : f32\n}"}

// -----

// expected-error @below {{the attribute attnc.source must have a @main of the type '(f32) -> ()'}}
func.func private @defined(f32) attributes {attnc.source = "func.func @main() { return }"}

// -----

func.func @difference(%x: tensor<4xf32>, %one: tensor<f32>) {
  // expected-error @below {{'tm_tensor.scan' op must take three tensors, and fold by a sum}}
  %y:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<4xf32>) outs(%x, %one : tensor<4xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> tensor<4xf32>, tensor<f32>
  return
}

// -----

func.func @attention(%x: tensor<1x4x8xf32>) {
  // expected-error @below {{'tm_tensor.attention' is not supported; decompose scaled_dot_product_attention}}
  %y = tm_tensor.attention ins(%x, %x, %x : tensor<1x4x8xf32>, tensor<1x4x8xf32>, tensor<1x4x8xf32>) outs(%x : tensor<1x4x8xf32>) -> tensor<1x4x8xf32>
  return
}
