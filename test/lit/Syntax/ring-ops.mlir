// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

!t = tensor<1x2x?x16xf16>
!partial = tensor<1x1x2x?x20xf32>
!lse = tensor<1x2x?xf32>

attn.mesh @mesh <a = 2, b = 3>

// CHECK-LABEL: @sets
// CHECK-NEXT: attn.subset %arg0 at %arg1
// CHECK-NEXT: attn.clip %arg0 to %arg1
// CHECK-NEXT: attn.dilate %arg0 by [4096, 8] at %arg2
// CHECK-NEXT: attn.dilate striped %arg0 by [4, 2] at %arg2
// CHECK-NEXT: attn.needed_keys %arg0 for %arg1 lengths [%arg2, %arg2] {mask = #attn.mask<causal>}
// CHECK-NEXT: attn.needed_keys %arg0 for %arg1 lengths [%arg2, %arg2] gaps zigzag of %arg1 {mask
// CHECK-NEXT: attn.neighbor @mesh over ["b", "a"] of %arg2 by %arg2
func.func @sets(%a: !attn.index_set, %b: !attn.index_set, %n: index) {
  %0 = attn.subset %a at %b
  %1 = attn.clip %a to %b
  %2 = attn.dilate %a by [4096, 8] at %n
  %3 = attn.dilate striped %a by [4, 2] at %n
  %4 = attn.needed_keys %a for %b lengths [%n, %n] {mask = #attn.mask<causal>}
  %5 = attn.needed_keys %a for %b lengths [%n, %n] gaps zigzag of %b {mask = #attn.mask<window = [3, 0]>}
  %6 = attn.neighbor @mesh over ["b", "a"] of %n by %n
  return
}

// CHECK-LABEL: @step
// CHECK-NEXT: %[[ROWS:.*]] = attn.take [%arg0, %arg0] of [%arg0, %arg0] ins(%arg2 : {{.*}}) outs(%arg2 :
// CHECK-NEXT: %[[TRANSFER:.*]] = attn.start %[[ROWS]], %arg2 to %arg1, %arg1 along 2 from %arg1 :
// CHECK-NEXT: %[[ZEROS:.*]] = attn.zeros outs(%arg3 :
// CHECK-NEXT: %[[BLOCK:.*]]:2 = attn.wait %[[TRANSFER]] : tensor<1x2x?x16xf16>, tensor<1x2x?x16xf16>
// CHECK-NEXT: %[[PARTIAL:.*]] = attn.local_sdpa_partial accumulate queries {{.*}} outs(%[[ZEROS]] :
// CHECK-NEXT: attn.merge ins(%[[PARTIAL]] : {{.*}}) outs(%arg2, %arg4 : {{.*}}) {scale = 2.500000e-01 : f64}
// CHECK-NEXT: attn.put add [%arg0, %arg0] of [%arg0, %arg0] ins(%arg4 : {{.*}}) outs(%arg4 :
func.func @step(%s: !attn.index_set, %n: index, %x: !t, %p: !partial, %lse: !lse) {
  %rows = attn.take [%s, %s] of [%s, %s] ins(%x : !t) outs(%x : !t) -> !t
  %transfer = attn.start %rows, %x to %n, %n along 2 from %n : !t, !t
  %zeros = attn.zeros outs(%p : !partial) -> !partial
  %k, %v = attn.wait %transfer : !t, !t
  %partial = attn.local_sdpa_partial accumulate queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %k, %v : !t, !t, !t) outs(%zeros : !partial) {group_size = 1, scale = 0.25} -> !partial
  %merged:2 = attn.merge ins(%partial : !partial) outs(%x, %lse : !t, !lse) {scale = 0.25} -> !t, !lse
  %sum = attn.put add [%s, %s] of [%s, %s] ins(%lse : !lse) outs(%lse : !lse) -> !lse
  return
}
