// RUN: attn-opt %s --split-input-file --attn-raise | FileCheck %s

// A shape that is computed with a division is that of the argument, and its check always holds.
// CHECK-LABEL: @reshape
// CHECK-NOT: cf.assert
// CHECK-NOT: arith.divsi
// CHECK: tensor.expand_shape %arg0 {{\[}}[0], [1], [2, 3]]
func.func @reshape(%x: tensor<?x?x32xf32>) -> tensor<?x?x4x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %batch = tensor.dim %x, %c0 : tensor<?x?x32xf32>
  %length = tensor.dim %x, %c1 : tensor<?x?x32xf32>
  %tokens = arith.muli %batch, %length : index
  %inferred = arith.divsi %tokens, %batch : index
  %fits = arith.cmpi sge, %inferred, %c0 : index
  cf.assert %fits, "negative"
  %shape = tensor.from_elements %batch, %inferred, %c4, %c8 : tensor<4xindex>
  %y = tensor.reshape %x(%shape) : (tensor<?x?x32xf32>, tensor<4xindex>) -> tensor<?x?x4x8xf32>
  return %y : tensor<?x?x4x8xf32>
}

// -----

// CHECK-LABEL: @checks_that_can_fail
// CHECK: cf.assert {{.*}}, "too long"
// CHECK: cf.assert {{.*}}, "unequal"
// CHECK-NOT: cf.assert
func.func @checks_that_can_fail(%x: tensor<?xf32>, %y: tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %m = tensor.dim %x, %c0 : tensor<?xf32>
  %n = tensor.dim %y, %c0 : tensor<?xf32>
  %short = arith.cmpi slt, %m, %c9 : index
  cf.assert %short, "too long"
  %equal = arith.cmpi eq, %m, %n : index
  cf.assert %equal, "unequal"
  %within = arith.cmpi sle, %n, %m : index
  cf.assert %within, "follows from that"
  return
}

// -----

#map = affine_map<(i) -> (i)>

// CHECK-LABEL: @broadcasts
// CHECK: cf.assert {{.*}}, "a dynamic extent cannot be broadcast"
// CHECK-NOT: cf.assert
// CHECK: %[[SPREAD:.*]] = linalg.generic {{.*}} ins(
// CHECK: return %arg1, %[[SPREAD]]
func.func @broadcasts(%x: tensor<?xf32>, %y: tensor<?xf32>, %z: tensor<1xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %length = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%length) : tensor<?xf32>
  %same = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%empty : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %extent = tensor.dim %y, %c0 : tensor<?xf32>
    %is_one = arith.cmpi eq, %extent, %c1 : index
    %at = arith.select %is_one, %c0, %i : index
    %element = tensor.extract %y[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<?xf32>
  // This extent is 1, whatever its type says.
  %one = tensor.cast %z : tensor<1xf32> to tensor<?xf32>
  %spread = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%empty : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %extent = tensor.dim %one, %c0 : tensor<?xf32>
    %is_one = arith.cmpi eq, %extent, %c1 : index
    %at = arith.select %is_one, %c0, %i : index
    %element = tensor.extract %one[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<?xf32>
  return %same, %spread : tensor<?xf32>, tensor<?xf32>
}
