// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-shard-pipeline

attn.mesh @mesh <a = 2, b = 2>
!t = tensor<4xf32>
func.func @f(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}] on {a = 0}>},
             // expected-error @below {{a function has its stages along one axis}}
             %y: !t {attn.sharding = #attn.sharding<@mesh, [{}] on {b = 0}>}) {
  return
}

// -----

attn.mesh @mesh <pp = 2>
!t = tensor<4xf32>
func.func @f(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}] on {pp = 0}>},
             // expected-error @below {{the stages are along 'pp', so that axis cannot split a tensor}}
             %y: !t {attn.sharding = #attn.sharding<@mesh, [{pp}]>}) {
  return
}

// -----

attn.mesh @mesh <pp = 2> {attn.micro_batches = 2}
func.func @f(%x: tensor<4xf32> {attn.sharding = #attn.sharding<@mesh, [{micro}]>}, %init: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{this needs several micro-batches at once}}
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<4xf32>) outs(%init : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}
