// RUN: attn-opt %s --attn-shard-pipeline --verify-diagnostics | FileCheck %s

!x = tensor<6x8xf32>
!w = tensor<8x4xf32>
!y = tensor<6x4xf32>
#whole = #attn.sharding<@mesh, [{}, {}]>
#rows = #attn.sharding<@mesh, [{a}, {}]>
#columns = #attn.sharding<@mesh, [{}, {a}]>

attn.mesh @mesh <a = 2>

// A named op keeps its name.
// CHECK-LABEL: @split_depth(
// CHECK-SAME: %[[X:.*]]: tensor<6x4xf32> {{.*}} %[[W:.*]]: tensor<4x4xf32>
// CHECK: %[[TERMS:.*]] = linalg.matmul ins(%[[X]], %[[W]] :
// CHECK: attn.reduce_scatter @mesh dim 0 {a} ins(%[[TERMS]] :
func.func @split_depth(%x: !x {attn.sharding = #columns}, %w: !w) -> (!y {attn.sharding = #rows}) {
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !y) -> !y
  return %y : !y
}

// Each user gets the indices under its own split, and nothing travels.
// CHECK-LABEL: @indices(
// CHECK-NOT: attn.{{all_|exchange|local_slice}}
// CHECK: %[[I:.*]] = linalg.index 0
// CHECK-NEXT: attn.position %{{.*}}[%[[I]]]
// CHECK: -> tensor<3x8xindex>
// CHECK-NOT: attn.{{all_|exchange|local_slice|position}}
// CHECK: -> tensor<6x4xindex>
func.func @indices() -> (tensor<6x8xindex> {attn.sharding = #rows}, tensor<6x8xindex> {attn.sharding = #columns}) {
  %empty = tensor.empty() : tensor<6x8xindex>
  %rows = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%empty : tensor<6x8xindex>) {
  ^bb0(%old: index):
    %i = linalg.index 0 : index
    linalg.yield %i : index
  } -> tensor<6x8xindex>
  return %rows, %rows : tensor<6x8xindex>, tensor<6x8xindex>
}

// CHECK-LABEL: @no_rule(
// CHECK: %[[ALL:.*]] = attn.all_gather
// CHECK: call @external(%[[ALL]])
func.func private @external(!x) -> !x
func.func @no_rule(%x: !x {attn.sharding = #rows}) -> !x {
  // expected-remark @below {{'func.call' has no sharding rule, so all 2 ranks compute all of it, and each receives up to 96 bytes for that}}
  %y = call @external(%x) : (!x) -> !x
  return %y : !x
}

// A callee's annotations hold inside it.
// CHECK-NOT: @by_columns
// CHECK-LABEL: @calls(
// CHECK: attn.all_to_all
// CHECK: math.exp {{.*}} : tensor<6x4xf32>
func.func private @by_columns(%x: !x {attn.sharding = #columns}) -> !x {
  %y = math.exp %x : !x
  return %y : !x
}
func.func @calls(%x: !x {attn.sharding = #rows}) -> !x {
  %y = call @by_columns(%x) : (!x) -> !x
  return %y : !x
}
