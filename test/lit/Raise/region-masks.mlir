// RUN: attn-opt %s --attn-raise | FileCheck %s

!t = tensor<1x2x?x16xf32>
!lse = tensor<1x2x?xf32>

// CHECK-LABEL: @causal
// CHECK: attn.sdpa_backward {{.*}} {mask = #attn.mask<causal>}
// CHECK-NOT: where
func.func @causal(%x: !t, %lse: !lse) -> !t {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t) where {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %sees = arith.cmpi sge, %i, %j : index
    attn.yield %sees : i1
  }
  return %dq : !t
}

// The window joins the op's mask, and the other conjunct stays.
// CHECK-LABEL: @conjunct
// CHECK: {mask = #attn.mask<causal, window = [7, 0]>}
// CHECK-NEXT: ^bb0
// CHECK-NEXT: %[[REST:.*]] = arith.cmpi ne
// CHECK-NEXT: attn.yield %[[REST]]
func.func @conjunct(%x: !t) -> !t {
  %out, %lse = attn.sdpa %x, %x, %x {mask = #attn.mask<causal>} : (!t, !t, !t) -> (!t, !lse) where {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %width = arith.constant 8 : index
    %distance = arith.subi %i, %j : index
    %near = arith.cmpi slt, %distance, %width : index
    %other = arith.cmpi ne, %h, %j : index
    %both = arith.andi %near, %other : i1
    attn.yield %both : i1
  }
  return %out : !t
}

// This mask counts from another diagonal than the region.
// CHECK-LABEL: @bottom_right
// CHECK: {mask = #attn.mask<causal, bottom_right>}
// CHECK: arith.cmpi sge
func.func @bottom_right(%x: !t, %y: !t) -> !t {
  %out, %lse = attn.sdpa %x, %y, %y {mask = #attn.mask<causal, bottom_right>}
      : (!t, !t, !t) -> (!t, !lse) where {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %sees = arith.cmpi sge, %i, %j : index
    attn.yield %sees : i1
  }
  return %out : !t
}
