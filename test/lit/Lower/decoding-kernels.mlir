// RUN: attn-opt %s --attn-shard-pipeline --attn-buffer-pipeline -o %t
// DEFINE: %{generate} = attn-opt %t --mlir-print-op-on-diagnostic=false --attn-generate-kernels
// RUN: %{generate}=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=attn_rt.launch
// RUN: %{generate}=target=sm_90a | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=attn_rt.launch

// RUN: %{generate}='target=sm_86 decoding-plan=32,16,2' | FileCheck %s --check-prefix=PLAN
// PLAN: attn_rt.launch @kernels::@attention_decode {{.*}} threads = 64 : i64

// RUN: not %{generate}='target=sm_90a decoding-plan=128,64,8,2' 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: a plan is rows,columns,warps: {{.*}}; got 128, 64, 8, 2

!one = tensor<1x2x1x16xf16>
!long = tensor<1x2x4096x16xf16>
!any = tensor<1x2x?x16xf16>

// CHECK-LABEL: func.func @one_query
// CHECK: attn_rt.concurrency
// CHECK: %[[PARTIALS:.*]] = memref.alloc({{.*}}) : memref<{{.*}}x20xf32
// CHECK: attn_rt.launch {{.*}}@attention_decode {{.*}}%[[PARTIALS]]
// CPU: attn_rt.launch {{.*}}@attention_merge {{.*}}%[[PARTIALS]]
// GPU: attn_rt.launch {{.*}}@attention_merge_parts {{.*}}%[[PARTIALS]]
// CHECK: memref.dealloc %[[PARTIALS]]
func.func @one_query(%q: !one, %k: !long) -> !one {
  %out, %lse = attn.sdpa %q, %k, %k : (!one, !long, !long) -> (!one, tensor<1x2x1xf32>)
  return %out : !one
}

// Two heads leave a GPU idle, unless their keys are cut into pieces.
// CHECK-LABEL: func.func @many_queries
// GPU: attn_rt.launch {{.*}}@attention_chunk
// GPU-COUNT-2: attn_rt.launch {{.*}}@attention_merge
// CHECK: attn_rt.launch {{.*}}@attention_forward
func.func @many_queries(%q: !long, %k: !any) -> !long {
  %out, %lse = attn.sdpa %q, %k, %k : (!long, !any, !any) -> (!long, tensor<1x2x4096xf32>)
  return %out : !long
}

// CHECK-LABEL: func.func @any_lengths
// CHECK: scf.if
// CHECK: attn_rt.launch {{.*}}@attention_decode
// CPU: attn_rt.launch {{.*}}@attention_merge
// GPU-COUNT-2: attn_rt.launch {{.*}}@attention_merge
// CHECK: } else {
// GPU: attn_rt.launch {{.*}}@attention_chunk
// GPU-COUNT-2: attn_rt.launch {{.*}}@attention_merge
// CHECK: attn_rt.launch {{.*}}@attention_forward
func.func @any_lengths(%q: !any, %k: !any) -> !any {
  %out, %lse = attn.sdpa %q, %k, %k : (!any, !any, !any) -> (!any, tensor<1x2x?xf32>)
  return %out : !any
}
