// RUN: attn-opt %s --split-input-file --verify-diagnostics

// C1
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<8x6xf16>) {
  // expected-error @below {{cannot change the rank or element type, but moves 'memref<4x6xf32>' to 'memref<8x6xf16>'}}
  attn.all_gather @mesh dim 0 {a} ins(%x : memref<4x6xf32>) outs(%y : memref<8x6xf16>)
  return
}

// -----

// C1
func.func @f(%x: memref<4xf32>, %y: memref<2x2xf32>, %s: !attn.index_set) {
  // expected-error @below {{cannot change the rank or element type, but moves 'memref<4xf32>' to 'memref<2x2xf32>'}}
  attn.exchange send_recv over [] ins(%x : memref<4xf32>) outs(%y : memref<2x2xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// C2
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>, %s: !attn.index_set) {
  // expected-error @below {{names dimension 2 of a tensor with 2}}
  attn.local_slice dim 2 at %s ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// C2
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>) {
  // expected-error @below {{names dimension 1 twice}}
  attn.all_to_all @mesh gather 1 {a} scatter 1 {a} zigzag ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// C3
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<8x5xf32>) {
  // expected-error @below {{must keep dimension 1, but changes it from 6 to 5}}
  attn.all_gather @mesh dim 0 {a} ins(%x : memref<4x6xf32>) outs(%y : memref<8x5xf32>)
  return
}

// -----

// C3
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<2x6xf32>) {
  // expected-error @below {{must keep dimension 0, but changes it from 4 to 2}}
  attn.all_reduce @mesh over ["a"] ins(%x : memref<4x6xf32>) outs(%y : memref<2x6xf32>)
  return
}

// -----

// C4
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>) {
  // expected-error @below {{needs a decided split, but got '?'}}
  attn.reduce_scatter @mesh dim 0 ? ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// C4
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>) {
  // expected-error @below {{needs a decided split, but got '?'}}
  attn.all_gather @mesh dim 0 ? ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// C4
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>) {
  // expected-error @below {{needs a decided split, but got '?'}}
  attn.all_to_all @mesh gather 0 {} scatter 1 ? ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// C4
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%n: index) {
  // expected-error @below {{needs a decided split, but got '?'}}
  %0 = attn.part @mesh ? of %n on %n
  return
}

// -----

// C5
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<8x2xf32>) {
  // expected-error @below {{needs two splits over the same axes, but got #attn.split<{a}> and #attn.split<{b}>}}
  attn.all_to_all @mesh gather 0 {a} scatter 1 {b} ins(%x : memref<4x6xf32>) outs(%y : memref<8x2xf32>)
  return
}

// -----

// C6
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{expects a region that takes one index, but got ('i32')}}
  attn.exchange send_recv over [] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: i32):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// C6
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{expects its region to yield 2 index sets, but got ('!attn.index_set')}}
  attn.exchange send_recv over [] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s : !attn.index_set
  }
  return
}

// -----

// C6
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{expects its region to yield 2 index sets, but got ('!attn.index_set', 'index')}}
  attn.exchange send_recv over [] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %rank : !attn.index_set, index
  }
  return
}

// -----

// C7
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4xf16>, %y: memref<4xf16>) {
  // expected-error @below {{sums bf16, f32 or f64, not 'f16'}}
  attn.all_reduce @mesh over ["a"] ins(%x : memref<4xf16>) outs(%y : memref<4xf16>)
  return
}

// -----

// C7
func.func @f(%x: memref<4xi32>, %y: memref<4xi32>, %s: !attn.index_set) {
  // expected-error @below {{sums bf16, f32 or f64, not 'i32'}}
  attn.exchange send_recv sum over [] ins(%x : memref<4xi32>) outs(%y : memref<4xi32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// C7
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4xf64>, %y: memref<2xf32>) {
  // expected-error @below {{cannot change the rank or element type, but moves 'memref<4xf64>' to 'memref<2xf32>'}}
  attn.reduce_scatter @mesh dim 0 {a} ins(%x : memref<4xf64>) outs(%y : memref<2xf32>)
  return
}

// -----

// C8
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{of kind all_reduce needs 'sum'}}
  attn.exchange all_reduce over [] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// C8
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{of kind all_gather cannot have 'sum'}}
  attn.exchange all_gather sum over [] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// S1
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<4x6xf32>) {
  // expected-error @below {{the mesh has no axis 'c'}}
  attn.all_reduce @mesh over ["c"] ins(%x : memref<4x6xf32>) outs(%y : memref<4x6xf32>)
  return
}

// -----

// S1
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4x6xf32>, %y: memref<8x6xf32>) {
  // expected-error @below {{the module declares no mesh @other}}
  attn.all_gather @other dim 0 {a} ins(%x : memref<4x6xf32>) outs(%y : memref<8x6xf32>)
  return
}

// -----

// S1
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{the mesh has no axis 'c'; its axes are [a, b]}}
  attn.exchange send_recv @mesh over ["c"] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// S2
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %s: !attn.index_set) {
  // expected-error @below {{axis 'a' is named twice}}
  attn.exchange send_recv @mesh over ["a", "a"] ins(%x : memref<4xf32>) outs(%y : memref<4xf32>) boxes {
  ^bb0(%rank: index):
    attn.yield %s, %s : !attn.index_set, !attn.index_set
  }
  return
}

// -----

// S6
attn.mesh @mesh <a = 2, b = 3>
func.func @f(%n: index) {
  // expected-error @below {{expected 3 weights, one for each part, but got 2}}
  %0 = attn.part @mesh {b} weights [1, 1] of %n on %n
  return
}

// -----

// A2
!t = memref<1x2x8x16xf16>
!lse = memref<1x2x8xf32>
!bad = memref<1x2x8x16xf64>
func.func @f(%x: !t, %lse: !lse, %dk: !bad, %s: !attn.index_set, %n: index) {
  // expected-error @below {{expects 'f16' elements in dK, but got 'f64'}}
  attn.local_sdpa_backward queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %x, %lse, %x : !t, !t, !t, !t, !lse, !t) dk(%dk : !bad) {group_size = 1, scale = 1.0}
  return
}

// -----

// A3
!t = memref<1x2x8x16xf16>
func.func @f(%x: !t, %lse: memref<1x2x7xf32>, %s: !attn.index_set, %n: index) {
  // expected-error @below {{has query length 8 in Q but 7 in lse}}
  attn.local_sdpa queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%x, %lse : !t, memref<1x2x7xf32>) {group_size = 1, scale = 1.0}
  return
}

// -----

// A7
!t = memref<1x2x8x16xf16>
func.func @f(%x: !t, %lse: memref<1x2x8xf32>, %s: !attn.index_set, %n: index) {
  // expected-error @below {{expects a scale that is finite in 'f32', but got 1.000000e+39}}
  attn.local_sdpa queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%x, %lse : !t, memref<1x2x8xf32>) {group_size = 1, scale = 1.0e39}
  return
}

// -----

func.func @f(%s: !attn.index_set) {
  // expected-error @below {{attribute 'size' failed to satisfy constraint}}
  %0 = attn.groups %s by 0
  return
}
