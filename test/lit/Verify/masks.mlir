// RUN: attn-opt %s --split-input-file --verify-diagnostics

// K1
// expected-error @below {{a side of a window is -1 or not negative, but one is -2}}
#bad = #attn.mask<window = [4, -2]>

// -----

// expected-error @below {{expected ','}}
#bad = #attn.mask<window = [4]>

// -----

// expected-error @below {{'window' is given twice}}
#bad = #attn.mask<window = [4, 0], window = [2, 0]>

// -----

// K2
// expected-error @below {{a branch's segment must be positive, but is 0}}
#bad = #attn.mask<dilated = [[0, 1]]>

// -----

// expected-error @below {{a branch's dilation must be positive, but is 0}}
#bad = #attn.mask<dilated = [[8, 2], [8, 0]]>

// -----

// expected-error @below {{a branch's segment is 281474976710657, above the limit of 281474976710656}}
#bad = #attn.mask<dilated = [[281474976710657, 2]]>

// -----

// expected-error @below {{expected '['}}
#bad = #attn.mask<dilated = []>

// -----

// expected-error @below {{there are 65 dilated branches, above the limit of 64}}
#bad = #attn.mask<dilated = [
  [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1],
  [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1],
  [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1],
  [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1],
  [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1], [1, 1]]>

// -----

// K3
// expected-error @below {{'torchscale_offsets' needs 'dilated'}}
#bad = #attn.mask<causal, torchscale_offsets>

// -----

// A10
!q = tensor<1x2x8x16xf16>
!kv = tensor<1x2x9x16xf16>
func.func @f(%q: !q, %kv: !kv) {
  // expected-error @below {{needs equal lengths for a dilated mask, but has 8 queries and 9 keys}}
  %0:2 = attn.sdpa %q, %kv, %kv {mask = #attn.mask<dilated = [[4, 2]]>}
      : (!q, !kv, !kv) -> (!q, tensor<1x2x8xf32>)
  return
}
