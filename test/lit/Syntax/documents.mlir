// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

// CHECK: attn.ranks_per_node = 2
attn.mesh @mesh <a = 4> {attn.ranks_per_node = 2}

!t = tensor<1x2x64x8xf32>

// CHECK-LABEL: @whole
// CHECK-SAME: [{}, {}, {a} balanced, {}]
// CHECK-SAME: {attn.documents = array<i64: 0, 20, 64>}
func.func @whole(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {a} balanced, {}]>},
                 %offsets: tensor<?xi32> {attn.documents = array<i64: 0, 20, 64>}) -> !t {
  // CHECK: documents(%arg1 : tensor<?xi32>)
  %out, %lse = attn.sdpa %x, %x, %x documents(%offsets : tensor<?xi32>) : (!t, !t, !t) -> (!t, tensor<1x2x64xf32>)
  return %out : !t
}

// CHECK-LABEL: @sets
func.func @sets(%n: index) {
  // CHECK-NEXT: %intervals = attn.intervals starts [%arg0, %arg0] counts [%arg0, %arg0]
  %0 = attn.intervals starts [%n, %n] counts [%n, %n]
  // CHECK-NEXT: attn.reach %intervals in %intervals lengths [%arg0, %arg0] {documents, mask = #attn.mask<causal>}
  %1 = attn.reach %0 in %0 lengths [%n, %n] {documents, mask = #attn.mask<causal>}
  // CHECK-NEXT: :8 = attn.balanced_part %arg0 among 4 of %arg0
  %2:8 = attn.balanced_part %n among 4 of %n : index, index, index, index, index, index, index, index
  return
}
