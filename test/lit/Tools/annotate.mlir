// RUN: attn-opt %s --attn-annotate='mesh="dp=2, tp=4" shard={"*=[?, ?]", "{w*,result0}=[{}, {tp}]"}' | FileCheck %s
// CHECK: attn.mesh @mesh <dp = 2, tp = 4>
// CHECK-NEXT: <@mesh, [?, ?]>{{.*}}<@mesh, [{}, {tp}]>{{.*}} -> {{.*}}<@mesh, [{}, {tp}]>

// DEFINE: %{compile} = not attn-compile %s --explain
// RUN: %{compile} --mesh=dp 2>&1 | FileCheck %s --check-prefix=MESH
// MESH: annotate.mlir{{.*}}: error: the mesh 'dp' is not like dp=2,tp=4
// RUN: %{compile} --shard='arg0=[{}, {}]' 2>&1 | FileCheck %s --check-prefix=NO-MESH
// NO-MESH: error: the sharding 'arg0=[{}, {}]' needs a mesh
// RUN: %{compile} --mesh=dp=2 --shard='arg2=[{}, {}]' 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: the sharding 'arg2=[{}, {}]' names no argument or result
// RUN: %{compile} --mesh=dp=2 --shard='arg0=dp' 2>&1 | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: error: the sharding 'arg0=dp' is not like arg0=[{dp}, ?]
// RUN: %{compile} --mesh=dp=2 --shard='arg0=[{tp}, {}]' 2>&1 | FileCheck %s --check-prefix=AXIS
// AXIS: error: argument 0: {{.*}}'tp'

func.func @main(%x: tensor<8x8xf32>, %w: tensor<8x8xf32> loc("weight")) -> tensor<8x8xf32> {
  %y = arith.addf %x, %w : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
