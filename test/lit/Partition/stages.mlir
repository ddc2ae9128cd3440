// RUN: attn-opt %s --attn-propagate-sharding --attn-partition | FileCheck %s
// RUN: attn-opt %s --attn-shard-pipeline | FileCheck %s --check-prefix=APART

attn.mesh @mesh <pp = 2> {attn.micro_batches = 4}

!x = tensor<8x16xf32>

// A rank's program is for one micro-batch, and the result follows its last op.
// CHECK: -> (tensor<2x16xf32> {attn.sharding = #attn.sharding<@mesh, [{micro}, {}] on {pp = 1}>
// CHECK: %[[FIRST:.*]] = math.exp %arg0
// CHECK: %[[MOVED:.*]] = attn.hand_over %[[FIRST]] from {pp = 0} to {pp = 1}
// CHECK: arith.mulf %[[MOVED]], %arg1

// APART: scf.index_switch
// APART: case 0 {
// APART: %[[FIRST:.*]] = math.exp %arg0
// APART: attn.start %[[FIRST]]
// APART-NOT: arith.mulf
// APART: default {
// APART-NOT: math.exp
// APART: %[[MOVED:.*]] = attn.wait {{.*}} : tensor<2x16xf32>
// APART: arith.mulf %[[MOVED]], %arg1
func.func @main(%x: !x {attn.sharding = #attn.sharding<@mesh, [{micro}, {}] on {pp = 0}>},
                %y: !x {attn.sharding = #attn.sharding<@mesh, [{micro}, {}] on {pp = 1}>}) -> !x {
  %first = math.exp %x : !x
  %second = arith.mulf %first, %y : !x
  return %second : !x
}
