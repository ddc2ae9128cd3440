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
  /// Leaves out the terms from this i64 on, a multiple of `kRun`.
  std::optional<Expr> depth = std::nullopt;
};

/// Work on memory, in pieces of about a cache line. A product spreads them over
/// its innermost loop, whose arithmetic then hides the cache misses.
struct SideJob {
  /// Does the pieces from `first` on, with nothing in between.
  void finish(Expr first) const { loop(first, count, doPiece); }

  /// An i64, and the most that it can be.
  Expr count;
  int64_t maxCount;
  std::function<void(Expr index)> doPiece;
};

/// result = left right, or += with `accumulate`.
void multiply(VectorTile &result, bool accumulate, const VectorTile &left,
              RightOperand right, ArrayRef<SideJob> sideJobs);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_MATMUL_H
