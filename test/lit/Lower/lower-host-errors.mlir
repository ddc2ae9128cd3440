// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-lower-host

!device = memref<8xf32, #gpu.address_space<global>>
func.func @f(%n: index) {
  %buffer = memref.alloc() : !device
  // expected-error @below {{'memref.load' op accesses device memory from the host}}
  %0 = memref.load %buffer[%n] : !device
  return
}

// -----

!device = memref<8xf32, #gpu.address_space<global>>
func.func @f(%n: index) {
  %buffer = memref.alloc() : !device
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{'memref.store' op accesses device memory from the host}}
  memref.store %zero, %buffer[%n] : !device
  return
}

// -----

func.func @f(%n: index) {
  %x = tensor.empty() : tensor<4xf32>
  // expected-error @below {{must be bufferized before the host is lowered}}
  %0 = attn.start %x to %n, %n along 0 from %n : tensor<4xf32>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{'attn.range' op must be lowered before the host is}}
  %0 = attn.range %n
  return
}

// -----

// expected-error @below {{must come from -attn-bind-buffers}}
func.func @f(%x: tensor<8xf32>) {
  return
}

// -----

func.func @f(%n: index, %set: !attn.index_set) {
  // expected-error @below {{needs operand 1 to be an index set that -attn-expand-index-sets has turned into attn.run}}
  %0 = attn_rt.bind 0 extents [%n] part [%set] : memref<?xf32>
  return
}
