// DEFINE: %{buffers} = attn-opt %s --attn-shard-pipeline --attn-buffer-pipeline
// RUN: %{buffers} --attn-kernel-pipeline=target=cpu --attn-lower-host -o %t.cpu
// RUN: FileCheck %s --check-prefixes=CHECK,CPU < %t.cpu
// RUN: %{buffers} --attn-kernel-pipeline='target=sm_86 ptx-only' --attn-lower-host -o %t.gpu
// RUN: FileCheck %s --check-prefixes=CHECK,GPU < %t.gpu

// Only the LLVM dialect is left.
// RUN: mlir-translate --mlir-to-llvmir %t.cpu -o %t.ll
// RUN: mlir-translate --mlir-to-llvmir %t.gpu -o %t.ll

!t = tensor<1x1x?x16xf16>

attn.mesh @mesh <a = 2>

// CHECK: llvm.func @body.main(%[[CALL:[^:]*]]: !llvm.ptr, %{{[^:]*}}: i64, %{{[^:]*}}: !llvm.ptr) {
// CHECK-COUNT-4: llvm.call @attn_rt_bind(%[[CALL]],
// CHECK: llvm.call @attn_rt_check(%[[CALL]],
// CHECK: llvm.call @attn_rt_allocate(%[[CALL]],
// CHECK: %[[EXCHANGE:.*]] = llvm.call @attn_rt_exchange_create(%[[CALL]],
// CHECK: llvm.cond_br
// CHECK: llvm.call @attn_rt_exchange_add_member(%[[EXCHANGE]],
// CHECK: llvm.call @attn_rt_exchange_start(%[[EXCHANGE]],
// CHECK: llvm.call @attn_rt_exchange_wait(%[[CALL]],
// CPU: llvm.mlir.addressof @attention_forward
// CHECK: llvm.call @attn_rt_launch(%[[CALL]],
// CHECK: llvm.call @attn_rt_free(%[[CALL]],
func.func @main(%q: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {a}, {}]>}, %k: !t, %v: !t) -> !t {
  %out, %lse = attn.sdpa %q, %k, %v : (!t, !t, !t) -> (!t, tensor<1x1x?xf32>)
  return %out : !t
}

// CHECK: llvm.func @body.identity(
// CHECK: llvm.call @attn_rt_copy(
func.func @identity(%x: !t) -> !t {
  return %x : !t
}

// CHECK: llvm.func @body.gradient(
// CHECK: %[[SUM:.*]] = llvm.call @attn_rt_exchange_create_sum(
// CHECK: llvm.call @attn_rt_exchange_start(%[[SUM]],
func.func @gradient(%x: !t {attn.sharding = #attn.sharding<@mesh, [{}, {}, {a}, {}]>}, %lse: tensor<1x1x?xf32>) -> !t {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {strategy = #attn.strategy<all_gather>}
      : (!t, !t, !t, !t, tensor<1x1x?xf32>, !t) -> (!t, !t, !t)
  return %dv : !t
}

// The runtime's messages name the op's place in the source.
// CHECK-DAG: llvm.mlir.global {{.*}}lower-host.mlir:[[#@LINE-20]]:16\00")
// CHECK-DAG: llvm.mlir.global {{.*}}("the key length of operand 2\00")
// GPU-DAG: llvm.mlir.global {{.*}}.target sm_86
