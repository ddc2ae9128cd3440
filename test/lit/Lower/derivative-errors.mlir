// RUN: not attn-compile %s --target=cpu -o %t.so 2>&1 | FileCheck %s

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @main(%x: !t, %lse: !lse) -> !t {
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // CHECK: derivative-errors.mlir:[[@LINE+1]]:13: error: 'arith.bitcast' op cannot be differentiated, but depends on the score
    %bits = arith.bitcast %s : f32 to i32
    %twice = arith.addi %bits, %bits : i32
    %real = arith.bitcast %twice : i32 to f32
    attn.yield %real : f32
  }
  return %0#0 : !t
}
