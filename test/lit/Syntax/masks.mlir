// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

// CHECK-LABEL: @masks
// CHECK-SAME: a = #attn.mask<window = [128, -1]>
// CHECK-SAME: b = #attn.mask<causal, bottom_right, window = [0, 0]>
// CHECK-SAME: c = #attn.mask<causal>
// CHECK-SAME{LITERAL}: d = #attn.mask<dilated = [[8, 1], [64, 4]]>
// CHECK-SAME{LITERAL}: e = #attn.mask<causal, window = [5, 2], dilated = [[8, 2]], torchscale_offsets>
// CHECK-SAME: f = #attn.mask<>
func.func private @masks() attributes {
  a = #attn.mask<window = [128, -1]>,
  b = #attn.mask<window = [0, 0], bottom_right, causal>,
  c = #attn.mask<causal, window = [-1, -1]>,
  d = #attn.mask<dilated = [[8, 1], [64, 4]]>,
  e = #attn.mask<torchscale_offsets, dilated = [[8, 2]], window = [5, 2], causal>,
  f = #attn.mask<window = [-1, -1]>}
