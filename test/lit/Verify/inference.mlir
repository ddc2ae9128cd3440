// RUN: attn-opt %s --split-input-file --verify-diagnostics

func.func @f(%cache: tensor<1x2x8x4xf32>, %rows: tensor<1x3x1x4xf32>, %starts: tensor<1xi32>) {
  // expected-error @below {{cannot write rows of 'tensor<1x3x1x4xf32>' into 'tensor<1x2x8x4xf32>'}}
  %0 = attn.update_cache %cache, %rows at %starts : tensor<1x2x8x4xf32>, tensor<1x3x1x4xf32>, tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<1x2x8x4xf32>, %starts: tensor<2xi32>) {
  // expected-error @below {{expects an i32 or i64 start for each batch entry}}
  %0 = attn.update_cache %x, %x at %starts : tensor<1x2x8x4xf32>, tensor<1x2x8x4xf32>, tensor<2xi32>
  return
}

// -----

// expected-error @below {{argument 0: expected the number of one of the 1 results, but got 1}}
func.func private @f(tensor<4xf32> {attn.aliases_result = 1}) -> tensor<4xf32>

// -----

// expected-error @below {{argument 0: 'tensor<4xf32>' cannot share its buffer with result 0}}
func.func private @f(tensor<4xf32> {attn.aliases_result = 0}) -> tensor<4xf16>

// -----

!t = tensor<4xf32>
// expected-error @below {{argument 1: result 0 already has the buffer of argument 0}}
func.func private @f(!t {attn.aliases_result = 0}, !t {attn.aliases_result = 0}) -> !t

// -----

attn.mesh @mesh <pp = 2>
// expected-error @below {{there is no stage 2 among the 2 of axis 'pp'}}
func.func private @f(tensor<4xf32> {attn.sharding = #attn.sharding<@mesh, [{}] on {pp = 2}>})

// -----

attn.mesh @mesh <pp = 2>
// expected-error @below {{has no dimension, so every stage holds it}}
func.func private @f(tensor<f32> {attn.sharding = #attn.sharding<@mesh, [] on {pp = 1}>})

// -----

attn.mesh @mesh <pp = 2> {attn.micro_batches = 2}
// expected-error @below {{a micro-batch cannot be a stage}}
func.func private @f(tensor<4xf32> {attn.sharding = #attn.sharding<@mesh, [{}] on {micro = 1}>})

// -----

// expected-error @below {{has micro-batches, so no other axis can be named 'micro'}}
attn.mesh @mesh <micro = 2> {attn.micro_batches = 2}

// -----

// expected-error @below {{the number of micro-batches}}
attn.mesh @mesh <pp = 2> {attn.micro_batches = 1025}
