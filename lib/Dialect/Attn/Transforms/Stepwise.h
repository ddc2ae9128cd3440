//===- Stepwise.h - Attention that meets its keys in several steps --------===//
//
// Rings, `split_kv` and dilated branches give partial softmaxes going forward,
// and terms of sums going backward.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STEPWISE_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STEPWISE_H

#include "Ring.h"

namespace mlir::attn {

/// These return the op's results as they are stored.
SmallVector<Shard> buildStepwise(const LocalProblem &problem, SdpaOp op,
                                 OpPartitioner &partitioner,
                                 ArrayRef<Shard> operands);
SmallVector<Shard> buildStepwise(const LocalProblem &problem, SdpaBackwardOp op,
                                 OpPartitioner &partitioner,
                                 ArrayRef<Shard> operands);

/// The local op of one step. `tensors` are its operands after V.
template <typename LocalOp, typename... Tensors>
LocalOp createStep(const LocalProblem &problem, const Selection &selection,
                   TypeRange results, Value q, const KeyBlock &block,
                   Tensors... tensors) {
  return LocalOp::create(problem.builder, results, problem.batches,
                         selection.queries.heads, selection.queries.rows,
                         block.sets.heads, block.sets.rows, problem.queryLength,
                         problem.keyLength, q, block.k, block.v, tensors...,
                         problem.groupSize, APFloat(problem.scale),
                         problem.mask ? selection.mask : nullptr);
}

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_STEPWISE_H
