// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s
// RUN: attn-opt %s --attn-shard-pipeline --emit-bytecode | attn-opt | FileCheck %s --check-prefix=LOCAL

!q = tensor<1x4x8x16xf16>
!kv = tensor<1x2x8x16xf16>
!lse = tensor<1x4x8xf32>
!lists = tensor<1x4x4x?xi32>
!gains = tensor<4xf32>

// LOCAL: attn.variant {block_size = [2, 4], finds_maxima, lists_each_head}
func.func @forward(%q: !q, %k: !kv, %lists: !lists) -> !lse {
  // CHECK: %out, %lse, %maxima = attn.sdpa {{.*}} key_blocks(%arg2 : tensor<1x4x4x?xi32>) {block_size = [2, 4]}
  %0:3 = attn.sdpa %q, %k, %k key_blocks(%lists : !lists) {block_size = [2, 4]}
      : (!q, !kv, !kv) -> (!q, !lse, !lse)
  return %0#2 : !lse
}

// LOCAL: attn.local_capture_backward {{.*}}capture = 1
func.func @backward(%q: !q, %k: !kv, %lse: !lse, %lists: !lists, %gains: !gains) -> !gains {
  // CHECK: %dq, %dk, %dv, %dcapture = attn.sdpa_backward
  %0:4 = attn.sdpa_backward %q, %k, %k, %q, %lse, %q captures(%lists, %gains : !lists, !gains)
      : (!q, !kv, !kv, !q, !lse, !q) -> (!q, !kv, !kv, !gains) score {
  ^bb0(%s: f32, %b: index, %h: index, %i: index, %j: index, %unused: !lists, %table: !gains):
    %gain = tensor.extract %table[%h] : !gains
    %scaled = arith.mulf %s, %gain : f32
    attn.yield %scaled : f32
  }
  return %0#3 : !gains
}
