//===- Matmul.h - From strided views to calls of BLAS ---------------------===//

#ifndef ATTN_RUNTIME_LIB_EXECUTION_MATMUL_H
#define ATTN_RUNTIME_LIB_EXECUTION_MATMUL_H

#include "Execution/Execution.h"

namespace attn::runtime {

/// See `attn_rt_multiply`.
void multiply(Execution &execution, const attn_rt_matmul &matmul);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LIB_EXECUTION_MATMUL_H
