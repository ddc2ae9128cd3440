// RUN: attn-opt %s --split-input-file --verify-diagnostics

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{needs both key_blocks and block_size, or neither}}
  %0:2 = attn.sdpa %q, %k, %k key_blocks(%t : !t)
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{needs both key_blocks and block_size, or neither}}
  %0:2 = attn.sdpa %q, %k, %k  {block_size = [2, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{block size}}
  %0:2 = attn.sdpa %q, %k, %k key_blocks(%t : !t) {block_size = [2, 0]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x?x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{expects key_blocks to have a static 1, 2 or 4 heads}}
  %0:2 = attn.sdpa %q, %k, %k key_blocks(%t : !t) {block_size = [2, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{expects 3 lists in key_blocks for its 8 queries, but got 4}}
  %0:2 = attn.sdpa %q, %k, %k key_blocks(%t : !t) {block_size = [3, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{expects key_blocks to have 4 dimensions}}
  %0:2 = attn.sdpa %q, %k, %k key_blocks(%t : !t) {block_size = [2, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t, %o: tensor<3xi32>) {
  // expected-error @below {{cannot have both key_offsets and key_blocks}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : tensor<3xi32>) key_offsets(%o : tensor<3xi32>)
      key_blocks(%t : !t) {block_size = [2, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t, %o: tensor<3xi32>, %p: tensor<2x1xi32>) {
  // expected-error @below {{needs a list for each query under query_offsets}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : tensor<3xi32>) pages(%p : tensor<2x1xi32>)
      key_blocks(%t : !t) {block_size = [2, 2]}
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x4x8xf16>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{expects its largest scores to have the type of lse}}
  %0:3 = attn.sdpa %q, %k, %k
      : (!q, !kv, !kv) -> (!q, !lse, !t)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<1x2x4x3xi32>
func.func @f(%q: !q, %k: !kv, %t: !t) {
  // expected-error @below {{cannot give its largest scores under a dilated mask}}
  %0:3 = attn.sdpa %q, %k, %k  {mask = #attn.mask<dilated = [[4, 2]]>}
      : (!q, !kv, !kv) -> (!q, !lse, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!t = tensor<4xf32>
func.func @f(%q: !q, %k: !kv, %lse: !lse, %t: !t) {
  // expected-error @below {{or with those of its captures ('tensor<4xf32>', 'tensor<4xf32>')}}
  %0:4 = attn.sdpa_backward %q, %k, %k, %q, %lse, %q captures(%t, %t : !t, !t)
      : (!q, !kv, !kv, !q, !lse, !q) -> (!q, !kv, !kv, !t)
  return
}
