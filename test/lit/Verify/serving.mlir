// RUN: attn-opt %s --split-input-file --verify-diagnostics

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!offsets = tensor<3xi32>
func.func @f(%q: !q, %k: !kv, %o: !offsets) {
  // expected-error @below {{needs query_offsets for its key_offsets}}
  %0:2 = attn.sdpa %q, %k, %k key_offsets(%o : !offsets)
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!offsets = tensor<3xi32>
func.func @f(%q: !q, %k: !kv, %o: !offsets) {
  // expected-error @below {{needs either key_offsets or pages for its query_offsets}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : !offsets)
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!offsets = tensor<3xi32>
func.func @f(%q: !q, %k: !kv, %o: !offsets, %b: tensor<1x1x8x8xf16>) {
  // expected-error @below {{cannot have both key_offsets and bias}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : !offsets) key_offsets(%o : !offsets)
      bias(%b : tensor<1x1x8x8xf16>)
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!pool = tensor<5x2x4x16xf16>
!lse = tensor<1x4x8xf32>
!offsets = tensor<3xi32>
func.func @f(%q: !q, %k: !pool, %o: !offsets, %t: tensor<4x3xi32>) {
  // expected-error @below {{has 2 sequences in query_offsets but 4 in pages}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : !offsets) pages(%t : tensor<4x3xi32>)
      : (!q, !pool, !pool) -> (!q, !lse)
  return
}

// -----

!pool = tensor<5x2x4x16xf16>
!offsets = tensor<3xi32>
!table = tensor<2x3xi32>
func.func @f(%q: tensor<2x4x8x16xf16>, %k: !pool, %o: !offsets, %t: !table) {
  // expected-error @below {{needs a batch size of 1 for its query_offsets, but has 2}}
  %0:2 = attn.sdpa %q, %k, %k query_offsets(%o : !offsets) pages(%t : !table)
      : (tensor<2x4x8x16xf16>, !pool, !pool) -> (tensor<2x4x8x16xf16>, tensor<2x4x8xf32>)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
func.func @f(%q: !q, %k: !kv, %s: tensor<1x1xf32>) {
  // expected-error @below {{takes scales only for K and V of eight bits, not 'f16'}}
  %0:2 = attn.sdpa %q, %k, %k head_scales(%s, %s : tensor<1x1xf32>, tensor<1x1xf32>)
      : (!q, !kv, !kv) -> (!q, !lse)
  return
}

// -----

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
func.func @f(%q: !q, %k: tensor<1x2x8x16xi8>, %lse: !lse) {
  // expected-error @below {{has no gradient for K and V of 'i8'}}
  %0:3 = attn.sdpa_backward %q, %k, %k, %q, %lse, %q
      : (!q, tensor<1x2x8x16xi8>, tensor<1x2x8x16xi8>, !q, !lse, !q) -> (!q, !kv, !kv)
  return
}

// -----

func.func @f(%q: tensor<1x1x1x577xf16>, %v: tensor<1x1x1x8xf16>) {
  // expected-error @below {{is 577, above the limit of 576}}
  %0:2 = attn.sdpa %q, %q, %v : (tensor<1x1x1x577xf16>, tensor<1x1x1x577xf16>, tensor<1x1x1x8xf16>)
      -> (tensor<1x1x1x8xf16>, tensor<1x1x1xf32>)
  return
}

// -----

!kv = tensor<1x2x8x16xf16>
!pool = tensor<5x2x4x16xf16>
!table = tensor<2x3xi32>
!starts = tensor<2xi32>
func.func @f(%pool: !pool, %rows: !kv, %s: !starts, %t: !table) {
  // expected-error @below {{expects rows like 'tensor<2x2x?x16xf16>', but got 'tensor<1x2x8x16xf16>'}}
  %0 = attn.update_pages %pool, %rows at %s through %t : !pool, !kv, !starts, !table
  return
}

// -----

!kv = tensor<1x2x8x16xf16>
!pool = tensor<5x2x4x16xf16>
!table = tensor<2x3xi32>
!starts = tensor<2xi32>
func.func @f(%pool: !pool, %rows: !kv, %s: !starts, %t: !table) {
  // expected-error @below {{expects offsets like 'tensor<3xi32>', but got 'tensor<2xi32>'}}
  %0 = attn.update_pages %pool, %rows at %s through %t offsets(%s : !starts)
      : !pool, !kv, !starts, !table
  return
}

// -----

!kv = tensor<1x2x8x16xf16>
!pool = tensor<5x2x4x16xf16>
!table = tensor<2x3xi32>
!starts = tensor<2xi32>
func.func @f(%pool: !pool, %rows: !kv, %s: !starts, %t: !table, %scales: tensor<1x1xf32>) {
  // expected-error @below {{takes scales only to round its rows to eight bits}}
  %0 = attn.update_pages %pool, %rows at %s through %t head_scales(%scales : tensor<1x1xf32>)
      : !pool, !kv, !starts, !table
  return
}

// -----

!kv = tensor<1x2x8x16xf16>
!narrow = tensor<5x2x4x16xi8>
!table = tensor<2x3xi32>
!starts = tensor<2xi32>
func.func @f(%pool: !narrow, %rows: !kv, %s: !starts, %t: !table, %scales: tensor<5x2x4xf32>) {
  // expected-error @below {{gives a second result exactly for token_scales}}
  %0 = attn.update_pages %pool, %rows at %s through %t token_scales(%scales : tensor<5x2x4xf32>)
      : !narrow, !kv, !starts, !table
  return
}
