//===- Counting.h - Sizes that the cost model needs -----------------------===//

#ifndef ATTN_LIB_ANALYSIS_COST_COUNTING_H
#define ATTN_LIB_ANALYSIS_COST_COUNTING_H

#include "attn/Dialect/Attn/IR/Mask.h"

namespace mlir::attn {

/// The number of positions in both sets.
int64_t countCommon(IndexSet<int64_t> lhs, IndexSet<int64_t> rhs);
/// The same for sets that are not picked from others.
int64_t countCommonOfRuns(const Positions<int64_t> &lhs,
                          const Positions<int64_t> &rhs);

/// The pairs that the mask allows its first `queryCount` queries. Where the
/// ends of their ranges rise in many steps, it is an interpolation.
double countPairs(const Mask<int64_t> &mask, int64_t queryCount);

} // namespace mlir::attn

#endif // ATTN_LIB_ANALYSIS_COST_COUNTING_H
