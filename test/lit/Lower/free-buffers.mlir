// RUN: attn-opt %s --split-input-file --verify-diagnostics --attn-free-buffers | FileCheck %s

// A buffer lasts as long as its views, and as what a loop makes of it.
// CHECK: %[[A:.*]] = memref.alloc
// CHECK: %[[B:.*]] = memref.alloc
// CHECK: scf.yield
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc %[[B]]
// CHECK-NEXT: memref.cast
// CHECK-NEXT: memref.copy
// CHECK-NEXT: memref.dealloc %[[A]]
func.func @views(%n: index, %out: memref<?xf32>) {
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  %r:2 = scf.for %i = %n to %n step %n iter_args(%x = %a, %y = %b) -> (memref<4xf32>, memref<4xf32>) {
    memref.copy %y, %x : memref<4xf32> to memref<4xf32>
    scf.yield %x, %y : memref<4xf32>, memref<4xf32>
  }
  %view = memref.cast %r#0 : memref<4xf32> to memref<?xf32>
  memref.copy %view, %out : memref<?xf32> to memref<?xf32>
  return
}

// -----

func.func @escapes() -> memref<4xf32> {
  %a = memref.alloc() : memref<4xf32>
  // expected-error @below {{cannot pass on a buffer that it was not given}}
  return %a : memref<4xf32>
}
