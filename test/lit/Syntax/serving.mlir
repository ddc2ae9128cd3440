// RUN: attn-opt %s | attn-opt | FileCheck %s
// RUN: attn-opt %s --mlir-print-op-generic | attn-opt | FileCheck %s
// RUN: attn-opt %s --emit-bytecode | attn-opt | FileCheck %s

!q = tensor<1x4x?x16xf16>
!rows = tensor<1x2x?x16xf16>
!lse = tensor<1x4x?xf32>
!pool = tensor<?x2x16x16xf8E4M3FN>
!scales = tensor<?x2x16xf32>
!list = tensor<?xi32>
!table = tensor<?x?xi32>

// CHECK-LABEL: @paged
func.func @paged(%q: !q, %rows: !rows, %pool: !pool, %scales: !scales, %offsets: !list,
                 %lengths: !list, %table: !table) -> !q {
  // CHECK: %[[NEW:.*]], %[[SCALES:.*]] = attn.update_pages %arg2, %arg1 at %arg5 through %arg6
  // CHECK-SAME: offsets(%arg4 : tensor<?xi32>) token_scales(%arg3 : tensor<?x2x16xf32>)
  %new, %new_scales = attn.update_pages %pool, %rows at %lengths through %table
      offsets(%offsets : !list) token_scales(%scales : !scales)
      : !pool, !rows, !list, !table -> !scales
  // CHECK: attn.sdpa %arg0, %[[NEW]], %[[NEW]]
  // CHECK-DAG: query_offsets(%arg4 : tensor<?xi32>)
  // CHECK-DAG: pages(%arg6 : tensor<?x?xi32>)
  // CHECK-DAG: token_scales(%[[SCALES]], %[[SCALES]] : tensor<?x2x16xf32>, tensor<?x2x16xf32>)
  // CHECK-SAME: {deterministic}
  %out, %lse = attn.sdpa %q, %new, %new query_offsets(%offsets : !list) pages(%table : !table)
      token_scales(%new_scales, %new_scales : !scales, !scales) {deterministic}
      : (!q, !pool, !pool) -> (!q, !lse)
  return %out : !q
}

// CHECK-LABEL: @ragged
func.func @ragged(%q: !q, %k: !rows, %lse: !lse, %queries: !list, %keys: !list) -> !q {
  // CHECK: attn.sdpa_backward {{.*}} query_offsets(%arg3 : tensor<?xi32>) key_offsets(%arg4 : tensor<?xi32>)
  %dq, %dk, %dv = attn.sdpa_backward %q, %k, %k, %q, %lse, %q
      query_offsets(%queries : !list) key_offsets(%keys : !list)
      : (!q, !rows, !rows, !q, !lse, !q) -> (!q, !rows, !rows)
  return %dq : !q
}
