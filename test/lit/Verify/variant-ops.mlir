// RUN: attn-opt %s --split-input-file --verify-diagnostics

// P1
func.func @f(%from: memref<4xi32>, %to: memref<1x2xi32>, %s: !attn.index_set) {
  // expected-error @below {{expects one rank from 1 to 4, but moves 'memref<4xi32>' to 'memref<1x2xi32>'}}
  attn.pick dims [0] at [%s] of [%s] ins(%from : memref<4xi32>) outs(%to : memref<1x2xi32>)
  return
}

// -----

// P2
func.func @f(%from: memref<4xi32>, %to: memref<2xi32>, %s: !attn.index_set) {
  // expected-error @below {{expects ascending dimensions of 'memref<4xi32>', with two sets for each}}
  attn.pick dims [1] at [%s] of [%s] ins(%from : memref<4xi32>) outs(%to : memref<2xi32>)
  return
}

// -----

func.func @f(%from: memref<2x4xi32>, %to: memref<3x2xi32>, %s: !attn.index_set) {
  // expected-error @below {{cannot move 'memref<2x4xi32>' to 'memref<3x2xi32>'}}
  attn.pick dims [1] at [%s] of [%s] ins(%from : memref<2x4xi32>) outs(%to : memref<3x2xi32>)
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!set = !attn.index_set
func.func @f(%x: !t, %lse: !lse, %g: tensor<1x3x8x8xf32>, %s: !set, %n: index) {
  // expected-error @below {{expects the gradient of a bias like 'tensor<1x2x8x8xf16>', but got 'tensor<1x3x8x8xf32>'}}
  %0 = attn.local_bias_backward queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %x, %lse, %x : !t, !t, !t, !t, !lse, !t) outs(%g : tensor<1x3x8x8xf32>)
      {group_size = 1, scale = 1.0} -> tensor<1x3x8x8xf32>
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!set = !attn.index_set
func.func @f(%x: !t, %lse: !lse, %g: tensor<1x2x8x1xf32>, %s: !set, %n: index) {
  // expected-error @below {{expects a column for each key, but got 'tensor<1x2x8x1xf32>'}}
  %0 = attn.local_bias_backward queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %x, %lse, %x : !t, !t, !t, !t, !lse, !t) outs(%g : tensor<1x2x8x1xf32>)
      {group_size = 1, scale = 1.0} -> tensor<1x2x8x1xf32>
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
!set = !attn.index_set
func.func @f(%x: !t, %lse: !lse, %g: tensor<2xf32>) {
  // expected-error @below {{needs the sinks for their gradient}}
  %0 = attn.local_row_backward ins(%x, %lse, %x : !t, !lse, !t) outs(%g : tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

!t = memref<1x2x8x16xf16>
!lse = memref<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse, %sums: memref<1x2x9xf32>, %s: !attn.index_set, %n: index) {
  // expected-error @below {{has query length 8 in Q but 9 in weight_sums}}
  attn.local_weight_sums queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n] ins(%x, %x, %lse : !t, !t, !lse)
      outs(%sums : memref<1x2x9xf32>) {group_size = 1, scale = 1.0}
  return
}

// -----

!t = tensor<1x2x8x16xf16>
!lse = tensor<1x2x8xf32>
func.func @f(%x: !t, %lse: !lse) {
  // expected-error @below {{takes no clause 'weight_sums'}}
  %0:3 = attn.sdpa_backward %x, %x, %x, %x, %lse, %x weight_sums(%lse : !lse) : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return
}
