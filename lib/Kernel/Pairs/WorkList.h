//===- WorkList.h - Equal shares of sequences that differ -----------------===//
//
// The host reads no length, so that a step can be replayed from a graph. One
// small kernel checks the offsets, lengths and pages, and lists the blocks of
// the next. It tries a few budgets, which are shares of the work of all
// sequences. A block that walks over more is cut into pieces, and the longest
// blocks come first, so that the short ones even out the end.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_WORKLIST_H
#define ATTN_LIB_KERNEL_PAIRS_WORKLIST_H

#include "Kernel/Core/Launch.h"

namespace mlir::attn {

struct LocalAttention;

/// What to list. All are host values.
struct WorkRequest {
  /// Of the kernel that takes the list.
  KernelShape shape;
  /// How many query heads share a block, if that kernel packs them.
  std::optional<Expr> packedHeads = std::nullopt;
  /// The rows of a block of the kernel that merges pieces, or 0 to cut none.
  int64_t mergedRows = 0;
  /// Leaves out the sequences with fewer or more queries than these.
  std::optional<Expr> leastQueries = std::nullopt, mostQueries = std::nullopt;
};

struct WorkList {
  /// Emits the launch that fills it.
  WorkList(KernelModule &kernels, ImplicitLocOpBuilder &host,
           const LocalAttention &attention, const WorkRequest &request);
  void release(ImplicitLocOpBuilder &host) const;

  BlockList blocks;
  /// The rows that are cut into pieces, and how many rows those may have
  /// together. All pieces of a row are neighbours.
  std::optional<BlockList> merges;
  Expr partialRows;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_WORKLIST_H
