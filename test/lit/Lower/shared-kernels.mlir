// DEFINE: %{generate} = attn-opt %s --attn-shard-pipeline --attn-buffer-pipeline --attn-generate-kernels
// RUN: %{generate}=target=cpu | FileCheck %s --implicit-check-not=llvm.func
// RUN: %{generate}=target=sm_80 | FileCheck %s --implicit-check-not=llvm.func

!t = tensor<1x2x24x16xf16>
!lse = tensor<1x2x24xf32>
!longer = tensor<?x4x100x16xf16>

// CHECK: attn_rt.launch {{(@kernels::)?}}@[[FULL:[^ ]*]] blocks
// CHECK: attn_rt.launch {{(@kernels::)?}}@[[CAUSAL:[^ ]*]] blocks
// CHECK: attn_rt.launch {{(@kernels::)?}}@[[FULL]] blocks
func.func @three_ops(%x: !t, %y: !t) -> (!t, !t, !t) {
  %0:2 = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse)
  %1:2 = attn.sdpa %x, %x, %x {mask = #attn.mask<causal>} : (!t, !t, !t) -> (!t, !lse)
  %2:2 = attn.sdpa %y, %x, %x {scale = 0.3} : (!t, !t, !t) -> (!t, !lse)
  return %0#0, %1#0, %2#0 : !t, !t, !t
}

// Extents are parameters of a kernel.
// CHECK: attn_rt.launch {{(@kernels::)?}}@[[FULL]] blocks
func.func @other_extents(%x: !longer) -> !longer {
  %out, %lse = attn.sdpa %x, %x, %x : (!longer, !longer, !longer) -> (!longer, tensor<?x4x100xf32>)
  return %out : !longer
}

// CHECK: llvm.func {{(internal )?}}@[[FULL]](
// CHECK: llvm.func {{(internal )?}}@[[CAUSAL]](
