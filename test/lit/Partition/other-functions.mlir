// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-propagate-sharding
// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-partition

attn.mesh @mesh <cp = 2>

// expected-error @+1 {{'ml_program.func' op cannot be partitioned; only a func.func directly in a module can}}
ml_program.func @annotated(%x: tensor<4xf32> {attn.sharding = #attn.sharding<@mesh, [{cp}]>}) -> tensor<4xf32> {
  ml_program.return %x : tensor<4xf32>
}

// -----

!t = tensor<1x1x4x8xf32>

// expected-error @+1 {{'ml_program.func' op cannot be partitioned}}
ml_program.func @attends(%x: !t) -> !t {
  %out, %lse = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x1x4xf32>)
  ml_program.return %out : !t
}

// -----

!t = tensor<1x1x4x8xf32>

gpu.module @kernels {
  // expected-error @+1 {{'func.func' op cannot be partitioned}}
  func.func @nested(%x: !t) -> !t {
    %out, %lse = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x1x4xf32>)
    return %out : !t
  }
}

// -----

// This one has nothing to do with us.
ml_program.func @other(%x: tensor<4xf32>) -> tensor<4xf32> {
  ml_program.return %x : tensor<4xf32>
}
