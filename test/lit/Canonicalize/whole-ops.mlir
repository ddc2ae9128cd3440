// RUN: attn-opt %s --canonicalize --cse | FileCheck %s

attn.mesh @mesh <cp = 2>

!q = tensor<1x2x4x8xf32>
!k = tensor<1x2x10x8xf32>
!lse = tensor<1x2x4xf32>
!any = tensor<1x2x?x8xf32>
!any_lse = tensor<1x2x?xf32>

// CHECK-LABEL: @repeated_sharding
// CHECK-NEXT: %[[SPLIT:.*]] = attn.shard %arg0 <@mesh, [{cp}]>
// CHECK-NEXT: %[[WHOLE:.*]] = attn.shard %[[SPLIT]] <@mesh, [{}]>
// CHECK-NEXT: return %[[WHOLE]]
func.func @repeated_sharding(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = attn.shard %x <@mesh, [{cp}]> : tensor<4xf32>
  %b = attn.shard %a <@mesh, [{cp}]> : tensor<4xf32>
  %c = attn.shard %b <@mesh, [{}]> : tensor<4xf32>
  return %c : tensor<4xf32>
}

// Each window but the first is one short of reaching past the keys on one side.
// CHECK-LABEL: @windows
// CHECK-NEXT: attn.sdpa %arg0, %arg1, %arg1 : (
// CHECK-NEXT: #attn.mask<window = [2, -1]>
// CHECK-NEXT: #attn.mask<window = [-1, 8]>
// CHECK-NEXT: #attn.mask<bottom_right, window = [8, -1]>
// CHECK-NEXT: #attn.mask<bottom_right, window = [-1, 2]>
// CHECK-NEXT: #attn.mask<window = [-1, 99]>
func.func @windows(%q: !q, %k: !k, %long: !any) -> (!q, !q, !q, !q, !q, !q) {
  %0:2 = attn.sdpa %q, %k, %k {mask = #attn.mask<window = [3, 9]>} : (!q, !k, !k) -> (!q, !lse)
  %1:2 = attn.sdpa %q, %k, %k {mask = #attn.mask<window = [2, 9]>} : (!q, !k, !k) -> (!q, !lse)
  %2:2 = attn.sdpa %q, %k, %k {mask = #attn.mask<window = [3, 8]>} : (!q, !k, !k) -> (!q, !lse)
  %3:2 = attn.sdpa %q, %k, %k {mask = #attn.mask<bottom_right, window = [8, 3]>} : (!q, !k, !k) -> (!q, !lse)
  %4:2 = attn.sdpa %q, %k, %k {mask = #attn.mask<bottom_right, window = [9, 2]>} : (!q, !k, !k) -> (!q, !lse)
  %5:2 = attn.sdpa %q, %long, %long {mask = #attn.mask<window = [99, 99]>} : (!q, !any, !any) -> (!q, !lse)
  return %0#0, %1#0, %2#0, %3#0, %4#0, %5#0 : !q, !q, !q, !q, !q, !q
}

// CHECK-LABEL: @idle_regions
// CHECK-NEXT: attn.sdpa {{.*}}{scale = 2.000000e+00 : f64} {{.*}}xf32>){{$}}
// CHECK-NEXT: attn.sdpa {{.*}} where {
// CHECK: arith.constant false
func.func @idle_regions(%q: !q) -> (!q, !q, !q) {
  %same:2 = attn.sdpa %q, %q, %q {scale = 2.0} : (!q, !q, !q) -> (!q, !lse)
  %0:2 = attn.sdpa %q, %q, %q {scale = 2.0} : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    attn.yield %s : f32
  } where {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %always = arith.cmpi eq, %i, %i : index
    attn.yield %always : i1
  }
  %1:2 = attn.sdpa %q, %q, %q : (!q, !q, !q) -> (!q, !lse) where {
  ^bb0(%b: index, %h: index, %i: index, %j: index):
    %never = arith.constant false
    attn.yield %never : i1
  }
  return %same#0, %0#0, %1#0 : !q, !q, !q
}

// CHECK-LABEL: @casts
// CHECK-NEXT: %[[OUT:.*]], %[[LSE:.*]] = attn.sdpa %arg0, %arg1, %arg1 {{.*}} -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
// CHECK-NEXT: %[[DQ:.*]], %{{.*}}, %{{.*}} = attn.sdpa_backward %arg0, %arg1, %arg1, %[[OUT]], %[[LSE]], %[[OUT]]
// CHECK-SAME: -> (tensor<1x2x4x8xf32>, tensor<1x2x10x8xf32>, tensor<1x2x10x8xf32>)
// CHECK-NEXT: tensor.cast %[[DQ]]
func.func @casts(%q: !q, %k: !k) -> !any {
  %a = tensor.cast %q : !q to !any
  %b = tensor.cast %k : !k to !any
  %out, %lse = attn.sdpa %a, %b, %b : (!any, !any, !any) -> (!any, !any_lse)
  %dq, %dk, %dv = attn.sdpa_backward %a, %b, %b, %out, %lse, %out
      : (!any, !any, !any, !any, !any_lse, !any) -> (!any, !any, !any)
  return %dq : !any
}

// K and V differ in length. That fails the call, and must not make the IR invalid.
// CHECK-LABEL: @conflicting_casts
// CHECK-COUNT-2: tensor.cast
// CHECK-NEXT: attn.sdpa
func.func @conflicting_casts(%q: !q, %k: !k) -> !q {
  %a = tensor.cast %q : !q to !any
  %b = tensor.cast %k : !k to !any
  %out, %lse = attn.sdpa %q, %a, %b : (!q, !any, !any) -> (!q, !lse)
  return %out : !q
}
