// RUN: attn-opt %s --attn-import --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:      attn.mesh @mesh <x = 2, "a b" = 3>
// CHECK-NOT:  sdy
// CHECK:      %arg0: tensor<6x4xf32> {attn.sharding = #attn.sharding<@mesh, [{"a b", x}, ?]>}
// CHECK-SAME: -> (tensor<6x4xf32> {attn.sharding = #attn.sharding<@mesh, [{}, {}]>})
// CHECK-NEXT: %[[PINNED:.*]] = attn.shard %arg0 <@mesh, [{x}, {}]>
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %[[PINNED]] :
// CHECK-NEXT: %[[MOVED:.*]] = attn.shard %[[NEGATED]] <@mesh, [{}, {x}]>
// CHECK-NEXT: return %[[MOVED]]
sdy.mesh @empty = <[]>
sdy.mesh @one = <["x"=2, "a b"=3]>
"sdy.mesh"() <{mesh = #sdy.mesh<["x"=2, "a b"=3]>, sym_name = "same"}> : () -> ()
func.func @main(%x: tensor<6x4xf32> {sdy.sharding = #sdy.sharding<@one, [{"a b", "x"}p0, {?}]>})
    -> (tensor<6x4xf32> {sdy.sharding = #sdy.sharding<@empty, [{}, {}]>}) {
  %y = sdy.sharding_constraint %x <@same, [{"x", ?}, {?}], replicated={"a b"}> : tensor<6x4xf32>
  %z = arith.negf %y {sdy.sharding = #sdy.sharding_per_value<[<@one, [{}, {"x"}]>]>} : tensor<6x4xf32>
  return %z : tensor<6x4xf32>
}

// -----

sdy.mesh @mesh = <["x"=4]>
// expected-error @below {{cannot express a sub-axis}}
func.func private @f(tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x":(1)2}]>})

// -----

sdy.mesh @mesh = <["x"=4]>
// expected-error @below {{cannot express a priority}}
func.func private @f(tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}p1]>})

// -----

sdy.mesh @mesh = <["x"=4]>
// expected-error @below {{cannot express unreduced axes}}
func.func private @f(tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}], unreduced={"x"}>})

// -----

// expected-error @below {{cannot express an order of devices}}
sdy.mesh @mesh = <["x"=2], device_ids=[1, 0]>

// -----

sdy.mesh @one = <["x"=4]>
// expected-error @below {{cannot express a second mesh}}
sdy.mesh @other = <["x"=2, "y"=2]>

// -----

// expected-error @below {{cannot express the GSPMD sharding}}
func.func private @f(tensor<4xf32> {mhlo.sharding = "{devices=[2]<=[2]}"})

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{'sdy.sharding_group' is not supported}}
  sdy.sharding_group %x group_id=0 : tensor<4xf32>
  return
}
