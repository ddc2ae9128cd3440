// RUN: attn-opt %s --split-input-file --verify-diagnostics

// A feature that is not implemented is refused, never ignored.

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'bias' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x bias(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'allow' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x allow(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'segments' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x segments(%x, %x : !t, !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'key_lengths' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x key_lengths(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'sinks' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x sinks(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'seed' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x seed(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'captures' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x captures(%x : !t) : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'score' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>) score {}
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{'where' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>) where {}
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{attribute 'softcap' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x {softcap = 30.0} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
func.func @f(%x: !t) {
  // expected-error @below {{attribute 'dropout' is not supported yet}}
  %0:2 = attn.sdpa %x, %x, %x {dropout = 0.1} : (!t, !t, !t) -> (!t, tensor<1x2x8xf32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{'bias' is not supported yet}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x bias(%x : !t) dlse(%lse : !lse)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{'sinks' is not supported yet}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x dlse(%lse : !lse) sinks(%x : !t)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{'where' is not supported yet}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t) where {}
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{attribute 'softcap' is not supported yet}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {softcap = 30.0}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}
