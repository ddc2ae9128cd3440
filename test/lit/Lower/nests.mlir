// RUN: attn-opt %s --attn-generate-kernels=target=sm_80 --cse \
// RUN:   | FileCheck %s --implicit-check-not=attn_rt.launch --implicit-check-not=memref.alloc

!t = memref<64x64xbf16, #gpu.address_space<global>>
!odd = memref<64x63xbf16, #gpu.address_space<global>>
#same = affine_map<(i, j) -> (i, j)>
#copy = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @temporary
// CHECK: %[[X:.*]] = memref.alloc
// CHECK: %[[Y:.*]] = memref.alloc
// CHECK: attn_rt.launch @kernels::@elementwise blocks %{{.*}}(%[[X]], %[[Y]] :
// CHECK-NEXT: memref.dealloc %[[X]]
// CHECK-NEXT: attn_rt.matmul
func.func @temporary() {
  %x = memref.alloc() : !t
  %t = memref.alloc() : !t
  linalg.generic #copy ins(%x : !t) outs(%t : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  memref.dealloc %x : !t
  %y = memref.alloc() : !t
  linalg.generic #copy ins(%t : !t) outs(%y : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  memref.dealloc %t : !t
  attn_rt.matmul ins(%y, %y : !t, !t) outs(%y : !t) {batch_dims = 0, row_dims = 1}
  return
}

// The second op reads what other threads of the first one write.
// CHECK-LABEL: @transposed
// CHECK-COUNT-3: memref.alloc
// CHECK-COUNT-2: attn_rt.launch
func.func @transposed() -> !t {
  %x = memref.alloc() : !t
  %t = memref.alloc() : !t
  %y = memref.alloc() : !t
  linalg.generic #copy ins(%x : !t) outs(%t : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, #same],
                  iterator_types = ["parallel", "parallel"]} ins(%t : !t) outs(%y : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  return %y : !t
}

// An op must not move past a product that overwrites its input.
// CHECK-LABEL: @overwritten
// CHECK-COUNT-3: memref.alloc
// CHECK: attn_rt.launch
// CHECK-NEXT: attn_rt.matmul
// CHECK: attn_rt.launch
func.func @overwritten() {
  %x = memref.alloc() : !t
  %y = memref.alloc() : !t
  %w = memref.alloc() : !t
  linalg.generic #copy ins(%x : !t) outs(%y : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  attn_rt.matmul ins(%w, %w : !t, !t) outs(%x : !t) {batch_dims = 0, row_dims = 1}
  linalg.generic #copy ins(%y : !t) outs(%w : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  return
}

// Only the call can tell whether these are aligned.
// CHECK-LABEL: @unknown_addresses
// CHECK: memref.extract_aligned_pointer_as_index
// CHECK: scf.if
// CHECK: attn_rt.launch @kernels::@elementwise blocks
// CHECK: else
// CHECK: attn_rt.launch
func.func @unknown_addresses(%x: !t, %y: !t) {
  linalg.generic #copy ins(%x : !t) outs(%y : !t) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  return
}

// CHECK-LABEL: @odd_rows
// CHECK-NOT: scf.if
// CHECK: attn_rt.launch
func.func @odd_rows(%x: !odd, %y: !odd) {
  linalg.generic #copy ins(%x : !odd) outs(%y : !odd) {
  ^bb0(%a: bf16, %_: bf16):
    linalg.yield %a : bf16
  }
  return
}

// CHECK: llvm.func @elementwise(
// CHECK: llvm.load {{.*}} {alignment = 16 : i64} : !llvm.ptr<1> -> vector<8xbf16>
// CHECK: llvm.store {{.*}} {alignment = 16 : i64} : vector<8xbf16>
