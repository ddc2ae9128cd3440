// RUN: attn-opt %s --attn-shard-pipeline --attn-buffer-pipeline -o %t
// DEFINE: %{generate} = attn-opt %t --mlir-print-op-on-diagnostic=false --attn-generate-kernels
// RUN: %{generate}=target=sm_90a | FileCheck %s --implicit-check-not=nvvm.mma.sync

// K, V and Q arrive in boxes of 128 rows and 64 columns.
// CHECK: attn_rt.launch @kernels::@attention_forward blocks
// CHECK-SAME: tensor_maps = array<i64: 1, 128, 64, 2, 128, 64, 0, 128, 64>, threads = 384 : i64
// CHECK: gpu.module @kernels [#nvvm.target<{{.*}}chip = "sm_90a"
// CHECK: llvm.func @attention_forward(
// CHECK-COUNT-3: {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}
// CHECK: mbarrier.init
// CHECK: fence.mbarrier_init
// CHECK: nvvm.barrier
// CHECK: nvvm.setmaxregister increase
// CHECK: wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16
// CHECK: wgmma.wait_group.sync.aligned 1
// CHECK: nvvm.setmaxregister decrease
// CHECK: cp.async.bulk.tensor.4d

// RUN: attn-opt %t --attn-kernel-pipeline='target=sm_90a ptx-only' --attn-lower-host | FileCheck %s --check-prefix=HOST
// HOST: llvm.call @attn_rt_launch(
// HOST: .version 8.1\0A.target sm_90a

// RUN: %{generate}='target=sm_90a plan=192,48,12,3' | FileCheck %s --check-prefix=PLAN
// PLAN: tensor_maps = array<i64: 1, 48, 64, 2, 48, 64, 0, 192, 64>, threads = 512 : i64

// RUN: not %{generate}='target=sm_90a plan=64,64,4' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='64, 64, 4'
// RUN: not %{generate}='target=sm_90a plan=256,64,8' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='256, 64, 8'
// RUN: not %{generate}='target=sm_90a plan=128,72,8' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='128, 72, 8'
// RUN: not %{generate}='target=sm_90a plan=128,272,8' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='128, 272, 8'
// RUN: not %{generate}='target=sm_90a plan=128,64,8,0' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='128, 64, 8, 0'
// RUN: not %{generate}='target=sm_90a plan=128,64,8,5' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='128, 64, 8, 5'
// RUN: not %{generate}='target=sm_90a plan=128,64' 2>&1 | FileCheck %s --check-prefix=BAD -DPLAN='128, 64'
// BAD: error: a plan for sm_90a is rows,columns,warps[,stages]: {{.*}}; got [[PLAN]]{{$}}

// RUN: not %{generate}='target=sm_90 plan=128,64,8,2' 2>&1 | FileCheck %s --check-prefix=STAGES
// STAGES: error: a plan is rows,columns,warps: {{.*}}; got 128, 64, 8, 2

// A queue takes fewer stages than a plan allows, but needs one.
// RUN: sed s/x128xbf16/x256xbf16/ %s | attn-opt --attn-shard-pipeline --attn-buffer-pipeline -o %t
// RUN: not %{generate}='target=sm_90a plan=192,256,12' 2>&1 | FileCheck %s --check-prefix=SHARED
// SHARED: error: the kernel needs {{[0-9]+}} bytes of shared memory, above sm_90a's limit of 232448

!t = tensor<1x256x512x128xbf16>

func.func @main(%x: !t) -> !t {
  %out, %lse = attn.sdpa %x, %x, %x {mask = #attn.mask<causal>} : (!t, !t, !t) -> (!t, tensor<1x256x512xf32>)
  return %out : !t
}
