// DEFINE: %{ptx} = attn-compile - --target=sm_80 --emit=ptx -o -

// RUN: cat %s | %{ptx} | FileCheck %s --check-prefix=ORDERED --implicit-check-not='{{[[:space:]](atom|red)\.}}'
// ORDERED: .entry attention_backward_keys
// ORDERED: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32

// RUN: sed 's/{deterministic}//' %s | %{ptx} | FileCheck %s --check-prefix=ATOMIC
// ATOMIC: .entry attention_backward_keys
// ATOMIC: {{[[:space:]](atom|red)\..*add.*f32}}

// f32 takes tensor cores only on the chips where three products are faster.
// RUN: sed 's/xbf16/xf32/' %s | %{ptx} | FileCheck %s --check-prefix=SPLIT
// SPLIT: .entry attention_forward
// SPLIT: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
// SPLIT: .entry attention_backward_keys
// SPLIT: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32

// RUN: sed 's/xbf16/xf32/' %s | attn-compile - --target=sm_86 --emit=ptx -o - | FileCheck %s --check-prefix=FMA -DTYPE=f32 --implicit-check-not=mma.
// RUN: sed -E 's/x(bf16|f32)/xf64/' %s | %{ptx} | FileCheck %s --check-prefix=FMA -DTYPE=f64 --implicit-check-not=mma.
// FMA: .entry attention_forward
// FMA: fma.rn.[[TYPE]]
// FMA: .entry attention_backward_keys
// FMA: fma.rn.[[TYPE]]

!t = tensor<1x2x?x16xbf16>
!lse = tensor<1x2x?xf32>

func.func @main(%x: !t, %dout: !t) -> (!t, !t, !t) {
  %out, %lse = attn.sdpa %x, %x, %x : (!t, !t, !t) -> (!t, !lse)
  %dq, %dk, %dv = attn.sdpa_backward %x, %x, %x, %out, %lse, %dout {deterministic}
      : (!t, !t, !t, !t, !lse, !t) -> (!t, !t, !t)
  return %dq, %dk, %dv : !t, !t, !t
}
