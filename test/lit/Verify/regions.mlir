// RUN: attn-opt %s --split-input-file --verify-diagnostics

// A13
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  // expected-error @below {{'where' needs a block}}
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) where {}
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  // expected-error @below {{expects 'score' to take ('f32', 'index', 'index', 'index', 'index'), but it takes ('f32')}}
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32):
    attn.yield %s : f32
  }
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{must give one 'f32' in 'score', but gives ('index')}}
    attn.yield %i : index
  }
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    attn.yield %s : f32
    // expected-error @below {{'score' is given twice}}
  } score {}
  return
}

// -----

// A14
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{cannot be inlined into a kernel; only arith, math and tensor.extract ops can}}
    %1 = memref.alloc() : memref<f32>
    attn.yield %s : f32
  }
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{'math.ipowi' op cannot be inlined into a kernel}}
    %1 = math.ipowi %i, %j : index
    attn.yield %s : f32
  }
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{cannot be inlined into a kernel with a rounding mode}}
    %1 = arith.truncf %s downward : f32 to f16
    attn.yield %s : f32
  }
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{cannot be inlined into a kernel with a result of 'vector<2xf32>'}}
    %1 = arith.constant dense<0.0> : vector<2xf32>
    attn.yield %s : f32
  }
  return
}

// -----

// A15
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index):
    // expected-error @below {{cannot be inlined into a kernel with a result of 'i128'}}
    %1 = arith.index_cast %i : index to i128
    attn.yield %s : f32
  }
  return
}
