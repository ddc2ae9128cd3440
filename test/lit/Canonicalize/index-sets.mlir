// RUN: attn-opt %s --canonicalize | FileCheck %s

attn.mesh @mesh <dp = 1, cp = 3>

// CHECK-LABEL: @constants
// CHECK-DAG: %[[FOUR:.*]] = arith.constant 4 :
// CHECK-DAG: %[[EIGHT:.*]] = arith.constant 8 :
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0 :
// CHECK-NOT: attn.
// CHECK: return %[[FOUR]], %[[EIGHT]], %[[ZERO]], %arg0, %arg0
func.func @constants(%n: index) -> (index, index, index, index, index) {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %twelve = arith.constant 12 : index
  %rank = attn.rank
  %own = attn.part @mesh {cp} zigzag of %twelve on %rank
  %count = attn.count %own
  %second = attn.part @mesh {cp} zigzag of %twelve on %one
  %position = attn.position %second[%two]
  %neighbor = attn.neighbor @mesh over ["cp"] of %one by %two
  %all = attn.part @mesh {dp} of %n on %rank
  %length = attn.count %all
  %same = attn.position %all[%n]
  attn.check "a length" %length in [%n, %n]
  return %count, %position, %neighbor, %length, %same : index, index, index, index, index
}

// CHECK-LABEL: @by_rank
// CHECK: attn.count
// CHECK: attn.neighbor
// CHECK: attn.check
func.func @by_rank() -> (index, index) {
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %rank = attn.rank
  %uneven = attn.part @mesh {cp} of %ten on %rank
  %count = attn.count %uneven
  %neighbor = attn.neighbor @mesh over ["cp"] of %rank by %one
  attn.check "a length" %ten in [%one, %one]
  return %count, %neighbor : index, index
}
