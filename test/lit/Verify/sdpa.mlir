// RUN: attn-opt %s --split-input-file --verify-diagnostics

// A1
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{expects K to have 4 dimensions, but got 'tensor<2x6x16xf16>'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A1
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{expects lse to have 3 dimensions, but got 'tensor<1x4x8x1xf32>'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8x1xf32>)
  return
}

// -----

// A2
func.func @f(%q: tensor<1x4x8x16xf8E5M2>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{expects f16, bf16, f32 or f64 elements, but Q has 'f8E5M2'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf8E5M2>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A2
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xbf16>) {
  // expected-error @below {{expects 'f16' elements in V, but got 'bf16'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xbf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A2
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{expects 'f32' elements in lse, but got 'f16'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf16>)
  return
}

// -----

// A2
func.func @f(%q: tensor<1x4x8x16xf64>, %k: tensor<1x2x6x16xf64>, %v: tensor<1x2x6x32xf64>) {
  // expected-error @below {{expects 'f64' elements in lse, but got 'f32'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf64>, tensor<1x2x6x16xf64>, tensor<1x2x6x32xf64>)
      -> (tensor<1x4x8x32xf64>, tensor<1x4x8xf32>)
  return
}

// -----

// A3, past a dynamic extent
func.func @f(%q: tensor<?x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<3x2x6x32xf16>) {
  // expected-error @below {{has batch size 1 in K but 3 in V}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<?x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<3x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{has query heads 4 in Q but 2 in out}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x2x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x4x6x32xf16>) {
  // expected-error @below {{has K/V heads 2 in K but 4 in V}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x4x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{has query length 8 in Q but 6 in lse}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x6xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x7x32xf16>) {
  // expected-error @below {{has key length 6 in K but 7 in V}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x7x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x32xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{has head size 16 in Q but 32 in K}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x32xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A3
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{has head size 32 in V but 16 in out}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x16xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A4
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x?x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{needs a static number of heads, but got 'tensor<1x?x6x16xf16>'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x?x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A4
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x?xf16>) {
  // expected-error @below {{needs a static head size, but V is 'tensor<1x2x6x?xf16>'}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x?xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A5
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x3x6x16xf16>, %v: tensor<1x3x6x32xf16>) {
  // expected-error @below {{has 4 query heads, which is not a multiple of its 3 K/V heads}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x3x6x16xf16>, tensor<1x3x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A5
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x0x6x16xf16>, %v: tensor<1x0x6x32xf16>) {
  // expected-error @below {{number of heads must be positive, but is 0}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x0x6x16xf16>, tensor<1x0x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A5
func.func @f(%q: tensor<1x16777218x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{number of heads is 16777218, above the limit of 16777216}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x16777218x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x16777218x8x32xf16>, tensor<1x16777218x8xf32>)
  return
}

// -----

// A6
func.func @f(%q: tensor<1x4x8x0xf16>, %k: tensor<1x2x6x0xf16>, %v: tensor<1x2x6x32xf16>) {
  // expected-error @below {{head size of Q must be positive, but is 0}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x0xf16>, tensor<1x2x6x0xf16>, tensor<1x2x6x32xf16>)
      -> (tensor<1x4x8x32xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A6
func.func @f(%q: tensor<1x4x8x16xf16>, %k: tensor<1x2x6x16xf16>, %v: tensor<1x2x6x513xf16>) {
  // expected-error @below {{head size of V is 513, above the limit of 512}}
  %0:2 = attn.sdpa %q, %k, %v : (tensor<1x4x8x16xf16>, tensor<1x2x6x16xf16>, tensor<1x2x6x513xf16>)
      -> (tensor<1x4x8x513xf16>, tensor<1x4x8xf32>)
  return
}

// -----

// A7
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{expects a scale that is finite in 'f32', but got 1.000000e+39}}
  %0:2 = attn.sdpa %x, %x, %x {scale = 1.0e39} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// A7
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{expects a scale that is finite in 'f32', but got nan}}
  %0:2 = attn.sdpa %x, %x, %x {scale = 0x7FC00000 : f32} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// A7
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{attribute 'scale' failed to satisfy constraint: a number with a decimal point}}
  %0:2 = attn.sdpa %x, %x, %x {scale = 1} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// A8
!t = tensor<1x2x8x16xf16>
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: !t) {
  // expected-error @below {{strategy: the mesh has no axis 'cp'; its axes are [a, b]}}
  %0:2 = attn.sdpa %x, %x, %x {strategy = #attn.strategy<cp = all_gather>} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// A9
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{has the unknown attribute 'is_causal'; expected one of block_size, deterministic, dropout, eight_bit_products, mask, scale, softcap, strategy}}
  %0:2 = attn.sdpa %x, %x, %x {is_causal = true} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// A9
!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{has the unknown attribute 'training'}}
  %0:2 = attn.sdpa %x, %x, %x {training} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

// expected-error @below {{unknown mask 'casual'; expected causal, bottom_right, window, dilated or torchscale_offsets}}
#bad = #attn.mask<casual>

// -----

// expected-error @below {{unknown strategy 'ulysses'; expected auto, all_gather, ring, all_to_all or split_kv}}
#bad = #attn.strategy<a = ulysses>

// -----

// expected-error @below {{expected one strategy, or one for each named axis, but got 2 for 1 axes}}
#bad = #attn.strategy<a = ring, auto>

// -----

// expected-error @below {{expected one strategy, or one for each named axis, but got 0 for 0 axes}}
#bad = #attn.strategy<>

// -----

// expected-error @below {{axis 'a' is named twice}}
#bad = #attn.strategy<a = ring, a = auto>
