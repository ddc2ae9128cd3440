//===- Matmul.h - Register-blocked products -------------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_MATMUL_H
#define ATTN_LIB_KERNEL_CPU_MATMUL_H

#include "VectorTile.h"

namespace mlir::attn::cpu {

/// The operand whose elements are broadcast, which may be stored either way
/// round.
struct RightOperand {
  /// So many words are multiplied between two branches.
  static constexpr int64_t kRun = 4;

  /// Takes i64s. `k` counts words, and is a multiple of `run`.
  std::function<Pointer(Expr k, Expr column)> at;
  int64_t depthStride, columnStride;
  /// Leaves out the words outside this range of i64s, which are multiples of
  /// `run`.
  std::optional<std::pair<Expr, Expr>> depth = std::nullopt;
  /// May leave out the columns from this i64 on.
  std::optional<Expr> columns = std::nullopt;
  /// The strides need to hold for this many words only.
  int64_t run = kRun;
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
void multiply(const Multiplier &multiplier, VectorTile &result, bool accumulate,
              const VectorTile &left, const RightOperand &right,
              ArrayRef<SideJob> sideJobs);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_MATMUL_H
