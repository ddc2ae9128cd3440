//===- Matmul.h - Register-blocked products -------------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_MATMUL_H
#define ATTN_LIB_KERNEL_CPU_MATMUL_H

#include "VectorTile.h"

namespace mlir::attn::cpu {

/// The operand whose elements are broadcast, which may be stored either way
/// round.
struct RightOperand {
  /// The strides need to hold for this many terms only.
  static constexpr int64_t kRun = 4;

  /// Takes i64s. `k` is a multiple of `kRun`.
  function_ref<Pointer(Expr k, Expr column)> at;
  int64_t depthStride, columnStride;
};

/// Rows that are needed after a product, which brings them into the cache bit
/// by bit.
struct Prefetch {
  Matrix source;
  int64_t rows;
};

/// result = left right, or += with `accumulate`.
void multiply(RegisterBlock block, VectorTile &result, bool accumulate,
              const VectorTile &left, RightOperand right,
              ArrayRef<Prefetch> prefetches);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_MATMUL_H
