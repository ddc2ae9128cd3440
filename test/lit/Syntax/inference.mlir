// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

// CHECK: attn.mesh @mesh <pp = 2, cp = 2> {attn.micro_batches = 4 : i64}
attn.mesh @mesh <pp = 2, cp = 2> {attn.micro_batches = 4}

!t = tensor<?x2x?x16xf16>

// CHECK-LABEL: @step
// CHECK-SAME: attn.aliases_result = 0
// CHECK-SAME: #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, ?] on {pp = 1}>
func.func @step(%cache: !t {attn.aliases_result = 0,
                            attn.sharding = #attn.sharding<@mesh, [{micro}, {}, {cp} striped 64, ?] on {pp = 1}>},
                %rows: !t, %starts: tensor<?xi32>) -> !t {
  // CHECK: attn.update_cache %arg0, %arg1 at %arg2 : tensor<?x2x?x16xf16>, tensor<?x2x?x16xf16>, tensor<?xi32>
  %new = attn.update_cache %cache, %rows at %starts : !t, !t, tensor<?xi32>
  return %new : !t
}

// CHECK-LABEL: @local
func.func @local(%x: tensor<?xf32>) -> tensor<?xf32> {
  // CHECK: %[[PIECE:.*]] = attn.micro_batch
  %piece = attn.micro_batch
  // CHECK: attn.hand_over %arg0(%[[PIECE]]) from {pp = 0} to {pp = 1} : tensor<?xf32>
  %y = attn.hand_over %x(%piece) from {pp = 0} to {pp = 1} : tensor<?xf32>
  return %y : tensor<?xf32>
}
