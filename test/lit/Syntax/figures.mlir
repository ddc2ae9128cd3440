// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

// CHECK: attn.mesh @mesh <a = 2, b = 2, c = 2, d = 2, e = 2>
// CHECK-SAME: attn.flops = 2.000000e+14 : f64
// CHECK-SAME: a = #attn.link<bandwidth = 2.500000e+11, latency = 5.000000e-06>
// CHECK-SAME: b = #attn.link<bandwidth = 2.000000e+10, latency = 1.000000e-05>
// CHECK-SAME: c = #attn.link<bandwidth = 1.000000e+10, latency = 2.000000e-05>
// CHECK-SAME: d = #attn.link<bandwidth = 2.500000e+10, latency = 0.000000e+00>
// CHECK-SAME: e = #attn.link<bandwidth = 0x4206FEE0E1A80000, latency = 1.000000e-03>
// CHECK-SAME: attn.memory_limit = 80000000000 : i64
attn.mesh @mesh <a = 2, b = 2, c = 2, d = 2, e = 2> {
  attn.links = {
    a = #attn.link<nvlink>, b = #attn.link<pcie>, c = #attn.link<network>,
    d = #attn.link<bandwidth = 25.0e9>,
    e = #attn.link<bandwidth = 12345678901.0, latency = 1.0e-3>},
  attn.flops = 2.0e14, attn.memory_limit = 80000000000}

// CHECK: @typical(tensor<2x?xf32> {attn.typical_shape = array<i64: 2, 4096>})
func.func private @typical(tensor<2x?xf32> {attn.typical_shape = array<i64: 2, 4096>})
