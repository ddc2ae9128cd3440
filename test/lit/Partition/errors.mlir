// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-shard-pipeline

// Attention inside a region is not overlooked.
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) -> !t {
  %y = scf.execute_region -> !t {
    // expected-error @below {{cannot be partitioned inside 'scf.execute_region'; only scf.for is supported}}
    %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
    scf.yield %0#0 : !t
  }
  return %y : !t
}

// -----

attn.mesh @mesh <a = 2, b = 3>
func.func private @callee(%x: tensor<8xf32> {attn.sharding = #attn.sharding<@mesh, [{a}]>}) {
  return
}
func.func @f(%x: tensor<8xf32>) {
  // expected-error @below {{refers to @callee, which is partitioned, and so can only be called directly}}
  %0 = func.constant @callee : (tensor<8xf32>) -> ()
  return
}

// -----

attn.mesh @mesh <a = 2>
func.func @f(%x: tensor<8xf32> {attn.sharding = #attn.sharding<@mesh, [{a}]>}) {
  // expected-error @below {{is recursive, and cannot be partitioned}}
  call @f(%x) : (tensor<8xf32>) -> ()
  return
}

// -----

// expected-error @below {{can only be partitioned with one block}}
func.func @f(%x: tensor<8xf32>) {
  return
^unreachable:
  return
}

// -----

// expected-error @below {{only ranked tensors without an encoding can be partitioned, not 'f32'}}
func.func @f(%x: f32, %y: tensor<8xf32> {attn.sharding = #attn.sharding<@mesh, [{}]>}) {
  return
}
attn.mesh @mesh <x = 2>

// This is nothing of ours.
func.func @identity(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @below {{only ranked tensors without an encoding can be partitioned, not 'tensor<8xf32, "sparse">'}}
func.func @f(%x: tensor<8xf32, "sparse">) {
  return
}

// -----

// expected-error @below {{the extent 281474976710657 is above the limit of 281474976710656}}
func.func @f(%x: tensor<281474976710657xf32>) {
  return
}

// -----

!t = tensor<1x2x?x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{the extent 281474976710657 is above the limit}}
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x2x281474976710657xf32>)
  return
}
