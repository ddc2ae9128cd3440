// RUN: attn-opt %s --split-input-file --verify-diagnostics

// A1
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<2x8x16xf16>
func.func @f(%x: !t, %lse: !lse, %bad: !bad) {
  // expected-error @below {{expects dout to have 4 dimensions, but got 'tensor<2x8x16xf16>'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %bad
      : (!t, !t, !t, !t, !lse, !bad) -> (!t, !t, !t)
  return
}

// -----

// A1
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8x1xf32>
func.func @f(%x: !t, %lse: !lse, %bad: !bad) {
  // expected-error @below {{expects dlse to have 3 dimensions, but got 'tensor<1x2x8x1xf32>'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x dlse(%bad : !bad)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

// A2
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8xf16>
func.func @f(%x: !t, %lse: !lse, %bad: !bad) {
  // expected-error @below {{expects 'f32' elements in dlse, but got 'f16'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x dlse(%bad : !bad)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

// A2: only the local op may have wider gradients.
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8x16xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{expects 'f16' elements in dK, but got 'f32'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !bad, !t)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<3x2x8x16xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has batch size 1 in Q but 3 in dV}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !bad)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x1x8x16xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has query heads 2 in Q but 1 in dQ}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!bad, !t, !t)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x4x8x16xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has K/V heads 2 in K but 4 in dK}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !bad, !t)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x7xf32>
func.func @f(%x: !t, %lse: !lse, %bad: !bad) {
  // expected-error @below {{has query length 8 in Q but 7 in dlse}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x dlse(%bad : !bad)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x7x16xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has key length 8 in K but 7 in dV}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !bad)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8x32xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has head size 16 in Q but 32 in dK}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !bad, !t)
  return
}

// -----

// A3
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8x32xf16>
func.func @f(%x: !t, %lse: !lse, %bad: !bad) {
  // expected-error @below {{has head size 16 in V but 32 in dout}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %bad
      : (!t, !t, !t, !t, !lse, !bad) -> (!t, !t, !t)
  return
}

// -----

// A4
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!bad = tensor<1x2x8x?xf16>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{needs a static head size, but dQ is 'tensor<1x2x8x?xf16>'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!bad, !t, !t)
  return
}

// -----

// A7
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{expects a scale that is finite in 'f32', but got 1.000000e+39}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {scale = 1.0e39}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

// A8
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{strategy: the mesh has no axis 'cp'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {strategy = #attn.strategy<cp = all_gather>}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

// A9
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{has the unknown attribute 'determinstic'; expected one of block_size, deterministic, dropout, mask, scale, softcap, strategy}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {determinstic}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}
