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

// RUN: %{compile} --mesh=dp=2 --shard='arg{0,7}=[{}, {}]' 2>&1 | FileCheck %s --check-prefix=UNUSED -DNAME=7
// RUN: %{compile} --mesh=dp=2 --shard='{wieght,arg[0,]}=[{}, {}]' 2>&1 | FileCheck %s --check-prefix=UNUSED -DNAME=wieght
// RUN: %{compile} --mesh=dp=2 --shard='{arg,result}{0,1,2}=[{}, {}]' 2>&1 | FileCheck %s --check-prefix=UNUSED -DNAME=2
// UNUSED: error: the sharding {{.*}} names no argument or result with its alternative '[[NAME]]'
// RUN: attn-compile %s --explain --mesh=dp=2 --shard='{arg1,weight,[,r]esult0}=[{}, {}]'

// RUN: attn-opt %s --attn-annotate='mesh="dp=2" shard={"arg0=[{dp}, {}]"}' --attn-shard-pipeline -o %t.mlir
// RUN: not attn-compile %t.mlir --target=cpu --shard='arg0=[{}, {dp}]' -o %t.so 2>&1 | FileCheck %s --check-prefix=LOCAL
// RUN: not attn-compile %t.mlir --target=cpu --shard='result0=on {dp = 1}' -o %t.so 2>&1 | FileCheck %s --check-prefix=LOCAL
// LOCAL: .mlir:3:3: error: the sharding {{.*}} cannot change @main, which is already partitioned

func.func @main(%x: tensor<8x8xf32>, %w: tensor<8x8xf32> loc("weight")) -> tensor<8x8xf32> {
  %y = arith.addf %x, %w : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
