// RUN: attn-opt %s --split-input-file --verify-diagnostics

// A11
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<8x8xf16>) {
  // expected-error @below {{expects bias to have 4 dimensions, but got 'tensor<8x8xf16>'}}
  %0:2 = attn.sdpa %x, %x, %x bias(%c : tensor<8x8xf16>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x1x8x8xbf16>) {
  // expected-error @below {{expects 'f16' or 'f32' elements in bias, but got 'bf16'}}
  %0:2 = attn.sdpa %x, %x, %x bias(%c : tensor<1x1x8x8xbf16>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x1x8x4xf16>) {
  // expected-error @below {{has key length 8 in K but 4 in bias}}
  %0:2 = attn.sdpa %x, %x, %x bias(%c : tensor<1x1x8x4xf16>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x1x8x8xi8>) {
  // expected-error @below {{expects 'i1' elements in allow, but got 'i8'}}
  %0:2 = attn.sdpa %x, %x, %x allow(%c : tensor<1x1x8x8xi8>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x3x8x8xi1>) {
  // expected-error @below {{has query heads 2 in Q but 3 in allow}}
  %0:2 = attn.sdpa %x, %x, %x allow(%c : tensor<1x3x8x8xi1>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<2xi32>) {
  // expected-error @below {{has batch size 1 in Q but 2 in key_lengths}}
  %0:2 = attn.sdpa %x, %x, %x key_lengths(%c : tensor<2xi32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1xf32>) {
  // expected-error @below {{has query heads 2 in Q but 1 in sinks}}
  %0:2 = attn.sdpa %x, %x, %x sinks(%c : tensor<1xf32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<i32>) {
  // expected-error @below {{expects 'i64' elements in seed, but got 'i32'}}
  %0:2 = attn.sdpa %x, %x, %x seed(%c : tensor<i32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x8xi32>) {
  // expected-error @below {{'segments' expects 2 of operands and of types, but got 1 and 1}}
  %0:2 = attn.sdpa %x, %x, %x segments(%c : tensor<1x8xi32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<2xf32>) {
  // expected-error @below {{'sinks' is given twice}}
  %0:2 = attn.sdpa %x, %x, %x sinks(%c : tensor<2xf32>) sinks(%c : tensor<2xf32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: !lse) {
  // expected-error @below {{takes no clause 'dlse'}}
  %0:2 = attn.sdpa %x, %x, %x dlse(%c : !lse) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: memref<2xf32>) {
  // expected-error @below {{cannot take 'memref<2xf32>' as 'sinks'}}
  %0:2 = attn.sdpa %x, %x, %x sinks(%c : memref<2xf32>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x8xi32>) {
  // expected-error @below {{expects 'clause_names' to name its 1 clause operands, apart from dlse}}
  %0:2 = "attn.sdpa"(%x, %x, %x, %c) <{clause_names = ["unknown"]}>
      : (!t, !t, !t, tensor<1x8xi32>) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x8xi32>) {
  // expected-error @below {{needs both 'query_segments' and 'key_segments', or neither}}
  %0:2 = "attn.sdpa"(%x, %x, %x, %c) <{clause_names = ["query_segments"]}>
      : (!t, !t, !t, tensor<1x8xi32>) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<1x8xi32>) {
  // expected-error @below {{cannot have 'query_segments' after 'key_segments'}}
  %0:2 = "attn.sdpa"(%x, %x, %x, %c, %c) <{clause_names = ["key_segments", "query_segments"]}>
      : (!t, !t, !t, tensor<1x8xi32>, tensor<1x8xi32>) -> (!t, !lse)
  return
}

// -----

// A12
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  // expected-error @below {{expects a softcap within the limits of 1.000000e-20 and 1.000000e+20, but got 0.000000e+00}}
  %0:2 = attn.sdpa %x, %x, %x {softcap = 0.0} : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<i64>) {
  // expected-error @below {{expects a dropout from 0 to below 1, but got 1.000000e+00}}
  %0:2 = attn.sdpa %x, %x, %x seed(%c : tensor<i64>) {dropout = 1.0} : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  // expected-error @below {{needs a seed for its dropout}}
  %0:2 = attn.sdpa %x, %x, %x {dropout = 0.1} : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

// A15
!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %c: tensor<2xi4>) {
  // expected-error @below {{cannot capture elements of 'i4'}}
  %0:2 = attn.sdpa %x, %x, %x captures(%c : tensor<2xi4>) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t) {
  // expected-error @below {{has 17 captures, above the limit of 16}}
  %0:2 = attn.sdpa %x, %x, %x captures(%x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x
      : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) : (!t, !t, !t) -> (!t, !lse)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse, %c: tensor<2xf32>) {
  // expected-error @below {{expects dV to be followed by the gradients of its bias and sinks, ('tensor<2xf32>'), but got ()}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x sinks(%c : tensor<2xf32>)
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}
