// DEFINE: %{generate} = attn-opt %s --attn-shard-pipeline --attn-buffer-pipeline --attn-generate-kernels
// RUN: %{generate}=target=sm_86 | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=attn_rt.launch
// RUN: %{generate}=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=attn_rt.launch

!t = tensor<1x2x?x16xf16>
!wide = tensor<1x2x?x16xf32>
!lse = tensor<1x2x?xf32>

// On tensor cores and on the CPU, the kernel for the keys also adds up dQ.
// CHECK-LABEL: func.func @all
// CHECK: attn_rt.launch {{.*}}@attention_backward_prepare
// CHECK: attn_rt.launch {{.*}}@attention_backward_keys
// GPU: attn_rt.launch {{.*}}@attention_backward_sum
// CHECK: attn_rt.launch {{.*}}@attention_backward_convert
func.func @all(%x: !t, %lse: !lse) -> (!t, !t, !t) {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dq, %dk, %dv : !t, !t, !t
}

// The CPU's tasks add in turn, which is deterministic. A GPU cuts no block into
// pieces, whose number would depend on the batch.
// CHECK-LABEL: func.func @deterministic
// CHECK: attn_rt.launch {{.*}}@attention_backward_prepare
// CHECK: attn_rt.launch {{.*}}@attention_backward_keys
// GPU: attn_rt.launch {{.*}}@attention_backward_queries
// CPU: attn_rt.launch {{.*}}@attention_backward_convert
func.func @deterministic(%x: !t, %lse: !lse) -> (!t, !t, !t) {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x {deterministic}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dq, %dk, %dv : !t, !t, !t
}

// In f32, the CPU adds to dQ itself.
// CHECK-LABEL: func.func @wide
// CHECK: attn_rt.launch {{.*}}@attention_backward_prepare
// CHECK: attn_rt.launch {{.*}}@attention_backward_keys
// GPU: attn_rt.launch {{.*}}@attention_backward_sum
// GPU: attn_rt.launch {{.*}}@attention_backward_queries
func.func @wide(%x: !wide, %lse: !lse) -> (!wide, !wide, !wide) {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!wide, !wide, !wide, !wide, !lse, !wide) -> (!wide, !wide, !wide)
  return %dq, %dk, %dv : !wide, !wide, !wide
}

// CHECK-LABEL: func.func @only_dq
// CHECK: attn_rt.launch {{.*}}@attention_backward_prepare
// CHECK: attn_rt.launch {{.*}}@attention_backward_queries
func.func @only_dq(%x: !t, %lse: !lse) -> !t {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dq : !t
}

// CHECK-LABEL: func.func @only_dk_and_dv
// CHECK: attn_rt.launch {{.*}}@attention_backward_prepare
// CHECK: attn_rt.launch {{.*}}@attention_backward_keys
// GPU: attn_rt.launch {{.*}}@attention_backward_sum
func.func @only_dk_and_dv(%x: !t, %lse: !lse) -> (!t, !t) {
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %x, %lse, %x
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dk, %dv : !t, !t
}
