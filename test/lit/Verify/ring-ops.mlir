// RUN: attn-opt %s --split-input-file --verify-diagnostics

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %p: memref<1x1x2x8x16xf32>) {
  // expected-error @below {{expects a partial softmax like 'tensor<1x1x2x8x20xf32>', but got}}
  attn.local_sdpa_partial queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%p : memref<1x1x2x8x16xf32>)
      {group_size = 1, scale = 1.0}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %p: memref<1x1x2x8x20xf16>) {
  // expected-error @below {{expects a partial softmax like 'tensor<1x1x2x8x20xf32>', but got}}
  attn.local_sdpa_partial queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%p : memref<1x1x2x8x20xf16>)
      {group_size = 1, scale = 1.0}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %p: memref<2x1x2x8x20xf32>) {
  // expected-error @below {{expects a partial softmax like 'tensor<1x1x2x8x20xf32>', but got}}
  attn.local_sdpa_partial queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%p : memref<2x1x2x8x20xf32>)
      {group_size = 1, scale = 1.0}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %p: memref<1x1x2x8x20xf32>) {
  // expected-error @below {{takes at most one branch, of dilation 1, but got}}
  attn.local_sdpa_partial queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%p : memref<1x1x2x8x20xf32>)
      {group_size = 1, scale = 1.0, mask = #attn.mask<dilated = [[4, 2]]>}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %lse: memref<1x2x8xf32>) {
  // expected-error @below {{takes at most one branch, of dilation 1, but got}}
  attn.local_sdpa queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) outs(%x, %lse : !t, memref<1x2x8xf32>)
      {group_size = 1, scale = 1.0, mask = #attn.mask<dilated = [[4, 1], [8, 1]]>}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%p: memref<3x1x2x9x20xf32>, %x: !t, %lse: memref<1x2x8xf32>) {
  // expected-error @below {{expects a partial softmax like 'tensor<?x1x2x8x20xf32>', but got}}
  attn.merge ins(%p : memref<3x1x2x9x20xf32>) outs(%x, %lse : !t, memref<1x2x8xf32>) {scale = 1.0}
  return
}

// -----

// R1
func.func @f(%x: memref<2x8xf32>) {
  // expected-error @below {{expects a tensor like lse, Q or a partial softmax, but got 'memref<2x8xf32>'}}
  attn.zeros outs(%x : memref<2x8xf32>)
  return
}

// -----

func.func @f(%x: memref<1x2x8xi32>) {
  // expected-error @below {{expects a tensor like lse, Q or a partial softmax, but got 'memref<1x2x8xi32>'}}
  attn.zeros outs(%x : memref<1x2x8xi32>)
  return
}

// -----

func.func @f(%x: memref<2x1x2x8x20xf32>) {
  // expected-error @below {{expects a tensor like lse, Q or a partial softmax, but got 'memref<2x1x2x8x20xf32>'}}
  attn.zeros outs(%x : memref<2x1x2x8x20xf32>)
  return
}

// -----

// R2
func.func @f(%x: memref<1x1x2x8x?xf32>) {
  // expected-error @below {{expects a tensor like lse, Q or a partial softmax, but got 'memref<1x1x2x8x?xf32>'}}
  attn.zeros outs(%x : memref<1x1x2x8x?xf32>)
  return
}

// -----

func.func @f(%s: !attn.index_set, %x: memref<1x2x8xf32>, %y: memref<2x2x8xf32>) {
  // expected-error @below {{can only change heads and rows, and round f32, but moves}}
  attn.take [%s, %s] of [%s, %s] ins(%x : memref<1x2x8xf32>) outs(%y : memref<2x2x8xf32>)
  return
}

// -----

func.func @f(%s: !attn.index_set, %x: memref<1x2x8xf16>, %y: memref<1x2x8xf32>) {
  // expected-error @below {{can only change heads and rows, and round f32, but moves}}
  attn.put [%s, %s] of [%s, %s] ins(%x : memref<1x2x8xf16>) outs(%y : memref<1x2x8xf32>)
  return
}

// -----

// R3
func.func @f(%n: index) {
  // expected-error @below {{needs a tensor to send}}
  %0 = "attn.start"(%n, %n, %n) {dim = 2} : (index, index, index) -> !attn.transfer
  return
}

// -----

func.func @f(%n: index, %x: memref<4x4xf32>) {
  // expected-error @below {{names dimension 2 of 'memref<4x4xf32>'}}
  %0 = attn.start %x to %n, %n along 2 from %n : memref<4x4xf32>
  return
}

// -----

func.func @f(%s: !attn.index_set, %n: index) {
  // expected-error @below {{takes at most one branch, of dilation 1, but got}}
  %0 = attn.needed_keys %s for %s lengths [%n, %n] {mask = #attn.mask<dilated = [[4, 2]]>}
  return
}

// -----

func.func @f(%s: !attn.index_set, %n: index) {
  // expected-error @below {{needs both 'gaps' and a part, or neither}}
  %0 = "attn.needed_keys"(%s, %s, %n, %n, %s) {mask = #attn.mask<causal>}
      : (!attn.index_set, !attn.index_set, index, index, !attn.index_set) -> !attn.index_set
  return
}

// -----

func.func @f(%s: !attn.index_set, %n: index) {
  // expected-error @below {{attribute 'rate' failed to satisfy constraint}}
  %0 = attn.dilate %s by [4, 0] at %n
  return
}

// -----

attn.mesh @mesh <a = 2>
func.func @f(%n: index) {
  // expected-error @below {{the mesh has no axis 'b'; its axes are [a]}}
  %0 = attn.neighbor @mesh over ["b"] of %n by %n
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%x: !t, %lse: memref<1x2x8xf32>, %rows: memref<1x2x8x3xf32>) {
  // expected-error @below {{expects statistics like 'tensor<1x2x8x4xf32>', but got}}
  attn.local_statistics ins(%x, %lse, %x : !t, memref<1x2x8xf32>, !t) outs(%rows : memref<1x2x8x3xf32>)
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %rows: memref<1x2x8x4xf32>, %sum: memref<1x2x8x16xf32>) {
  // expected-error @below {{expects a sum like 'tensor<1x2x8x32xf32>', but got}}
  attn.local_sdpa_terms queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %rows, %x : !t, !t, !t, memref<1x2x8x4xf32>, !t) dq(%sum : memref<1x2x8x16xf32>)
      {group_size = 1, scale = 1.0}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %rows: memref<1x2x8x4xf32>, %sum: memref<1x2x8x32xf32>) {
  // expected-error @below {{expects a sum like 'tensor<1x2x16x32xf32>', but got}}
  attn.local_sdpa_terms queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %rows, %x : !t, !t, !t, memref<1x2x8x4xf32>, !t) dq(%sum : memref<1x2x8x32xf32>)
      {group_size = 1, scale = 1.0, tiled}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %rows: memref<1x2x8x4xf32>) {
  // expected-error @below {{expects a sum like 'tensor<1x2x8x16xf32>', but got}}
  attn.local_sdpa_terms queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %rows, %x : !t, !t, !t, memref<1x2x8x4xf32>, !t) dk(%x : !t)
      {group_size = 1, scale = 1.0}
  return
}

// -----

!t = memref<1x2x8x16xf32>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %rows: memref<1x2x8x4xf32>) {
  // expected-error @below {{cannot be tiled with elements of 'f32'}}
  attn.local_sdpa_terms queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x, %rows, %x : !t, !t, !t, memref<1x2x8x4xf32>, !t) dk(%x : !t)
      {group_size = 1, scale = 1.0, tiled}
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%x: !t, %sum: memref<1x2x16x32xf32, strided<[2048, 1024, 64, 1]>>) {
  // expected-error @below {{expects a dense tiled sum}}
  attn.finish_gradient ins(%sum : memref<1x2x16x32xf32, strided<[2048, 1024, 64, 1]>>)
      outs(%x : !t) {scale = 1.0, tiled}
  return
}

// -----

// R4
!a = memref<1x2x8xf32>
!b = memref<3x2x8xf32>
func.func @f(%s: !attn.index_set, %x: !a, %y: !b) {
  // expected-error @below {{expects one batch size, but moves}}
  attn.take [%s, %s] of [%s, %s] ins(%x, %y : !a, !b) outs(%x, %y : !a, !b)
  return
}

// -----

func.func @f(%s: !attn.index_set) {
  // expected-error @below {{expects a source, and a destination for each}}
  "attn.put"(%s, %s, %s, %s) : (!attn.index_set, !attn.index_set, !attn.index_set, !attn.index_set) -> ()
  return
}

// -----

!t = memref<1x2x8x16xf16>
func.func @f(%s: !attn.index_set, %n: index, %x: !t, %lse: memref<1x2x8xf32>, %p: memref<2x1x2x8x20xf32>) {
  // expected-error @below {{expects a partial softmax like 'tensor<1x1x2x8x20xf32>', but got}}
  attn.local_sdpa_finish queries [%s, %s, %s] keys [%s, %s] lengths [%n, %n]
      ins(%x, %x, %x : !t, !t, !t) after(%p : memref<2x1x2x8x20xf32>) outs(%x, %lse : !t, memref<1x2x8xf32>)
      {group_size = 1, scale = 1.0}
  return
}
