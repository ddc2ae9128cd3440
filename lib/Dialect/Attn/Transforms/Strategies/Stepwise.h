//===- Stepwise.h - Attention that meets its keys in several steps --------===//
//
// Rings, `split_kv` and dilated branches give partial softmaxes going forward,
// and terms of sums going backward.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STEPWISE_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STEPWISE_H

#include "LocalClauses.h"

namespace mlir::attn {

/// These return the op's results as they are stored.
SmallVector<Shard> buildStepwise(const LocalProblem &problem, SdpaOp op,
                                 OpPartitioner &partitioner,
                                 ArrayRef<Shard> operands);
SmallVector<Shard> buildStepwise(const LocalProblem &problem, SdpaBackwardOp op,
                                 OpPartitioner &partitioner,
                                 ArrayRef<Shard> operands);

/// What the local ops of one step share.
struct Step {
  /// `rest` are the arguments of the op's builder after V.
  template <typename LocalOp, typename... Args>
  LocalOp create(TypeRange results, Args... rest) const {
    return LocalOp::create(
        problem.builder, results, problem.batches, selection.queries.heads,
        selection.queries.rows, block.sets.heads, block.sets.rows,
        problem.queryLength, problem.keyLength, q, block.k, block.v, rest...);
  }
  MaskAttr getMask() const { return problem.mask ? selection.mask : nullptr; }

  const LocalProblem &problem;
  const Selection &selection;
  Value q;
  const KeyBlock &block;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STRATEGIES_STEPWISE_H
