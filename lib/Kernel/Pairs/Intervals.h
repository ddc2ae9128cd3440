//===- Intervals.h - A where region on a whole tile -----------------------===//
//
// Each integer that depends on i or j gets bounds that hold throughout the
// tile. For `i / 500 == j / 500` on i in [1024, 1151] and j in [0, 63], the
// quotients lie in [2, 2] and [0, 0], so the tile is empty. A capture lies
// within the elements that the tile reads, if those are few. Whatever no rule
// covers, an overflow included, may be anything that its type holds.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_INTERVALS_H
#define ATTN_LIB_KERNEL_PAIRS_INTERVALS_H

#include "Kernel/Core/Inliner.h"

namespace mlir::attn {

/// Inclusive bounds, as signed i64s. An i1 lies within [0, 1].
struct Interval {
  Expr low, high;
};

/// Bounds the result of `where`. `batch` and `head` are i64s.
Interval evaluateOnIntervals(const Inliner &inliner, Block &where, Expr batch,
                             Expr head, Interval queries, Interval keys);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_INTERVALS_H
