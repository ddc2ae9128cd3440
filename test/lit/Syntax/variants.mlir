// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bias = tensor<1x2x1x?xf16>
!allow = tensor<1x1x8x8xi1>
!ids = tensor<1x8xi32>
!heads = tensor<2xf32>

// Clauses come in any order, and are printed in one.
// CHECK-LABEL: @clauses
// CHECK-NEXT: attn.sdpa %arg0, %arg0, %arg0 bias(%arg1 : tensor<1x2x1x?xf16>) allow(%arg2 : tensor<1x1x8x8xi1>)
// CHECK-SAME: segments(%arg3, %arg4 : tensor<1x8xi32>, tensor<1x8xi32>) key_lengths(%arg5 : tensor<1xi32>)
// CHECK-SAME: sinks(%arg6 : tensor<2xf32>) seed(%arg7 : tensor<i64>)
// CHECK-SAME: {dropout = 2.500000e-01 : f64, softcap = 3.000000e+01 : f64}
func.func @clauses(%x: !t, %bias: !bias, %allow: !allow, %qs: !ids, %ks: !ids, %n: tensor<1xi32>, %sinks: !heads,
                   %seed: tensor<i64>) {
  %0:2 = attn.sdpa %x, %x, %x seed(%seed : tensor<i64>) sinks(%sinks : !heads) key_lengths(%n : tensor<1xi32>)
      segments(%qs, %ks : !ids, !ids) allow(%allow : !allow) bias(%bias : !bias) {softcap = 30.0, dropout = 0.25}
      : (!t, !t, !t) -> (!t, !lse)
  return
}

// CHECK-LABEL: @gradients
// CHECK-NEXT: %dq, %dk, %dv, %dbias, %dsinks = attn.sdpa_backward {{.*}} dlse(%arg1 : {{.*}}) bias(%arg2 : {{.*}}) sinks(%arg3 :
func.func @gradients(%x: !t, %lse: !lse, %bias: !bias, %sinks: !heads) {
  %0:5 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x sinks(%sinks : !heads) dlse(%lse : !lse) bias(%bias : !bias)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t, !bias, !heads)
  return
}

// A region may reuse the names around it.
// CHECK-LABEL: @regions
// CHECK-NEXT: captures(%arg1 : tensor<2xf32>) {{.*}} score {
// CHECK-NEXT: ^bb0(%{{.*}}: f32, %{{.*}}: index, %[[H:.*]]: index, %{{.*}}: index, %{{.*}}: index, %[[TABLE:.*]]: tensor<2xf32>):
// CHECK-NEXT: tensor.extract %[[TABLE]][%[[H]]]
// CHECK: } where {
// CHECK: arith.cmpi sle
func.func @regions(%x: !t, %table: !heads) {
  %0:2 = attn.sdpa %x, %x, %x captures(%table : !heads) : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %table: !heads):
    %factor = tensor.extract %table[%h] : !heads
    %x = arith.mulf %s, %factor : f32
    attn.yield %x : f32
  } where {
  ^bb0(%b: index, %h: index, %i: index, %j: index, %table: !heads):
    %causal = arith.cmpi sle, %j, %i : index
    attn.yield %causal : i1
  }
  return
}
