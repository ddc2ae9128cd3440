//===- Planner.h - Chooses how each op is partitioned ---------------------===//
//
// To cost a strategy, the planner partitions the op with it in a scratch block,
// on typical extents, and runs the cost model there.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PLANNER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PLANNER_H

#include "Dialect/Attn/Transforms/Strategies/Strategies.h"
#include "Footprint.h"
#include "attn/Dialect/Attn/Transforms/Explanation.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::attn {

/// Serves the ops of one function, in order.
class Planner {
public:
  /// `shards` has the function's arguments, and gets each result in turn.
  /// `explanation` may be null.
  Planner(const Mesh &mesh, func::FuncOp function,
          const DenseMap<Value, Shard> &shards, Explanation *explanation);

  /// Null if the op has no split sequence. Reports an op that cannot fit.
  FailureOr<StrategyAttr> choose(Operation *op, ArrayRef<Shard> operands);
  /// Whether `choose` would find a strategy within the memory limit.
  bool canFit(Operation *op, ArrayRef<Shard> operands);
  /// The most that a rank receives for an op that is not attention.
  double countBytes(Operation *op, ArrayRef<Shard> operands);

private:
  class Trial;
  using Candidate = OpExplanation::Candidate;

  /// What the cost model has found for one program.
  struct Findings {
    DenseMap<int64_t, RankCost> costs;
    int64_t effort = 0;
  };

  SmallVector<Candidate> listCandidates(Operation *op,
                                        ArrayRef<Shard> operands);
  SmallVector<std::pair<int64_t, RankCost>, 0>
  sampleRanks(Trial &trial, int64_t effort, int64_t most,
              StageAttr stage = nullptr) const;
  LogicalResult assess(Candidate &candidate, Operation *op,
                       ArrayRef<Shard> operands,
                       SdpaBackwardOp backward = nullptr);
  /// Puts the best first, and returns what sets it above the next.
  OpExplanation::Reason rank(MutableArrayRef<Candidate> candidates) const;
  /// Moves the one to the front that is best for `op` and `backward` together.
  /// Returns whether that is another.
  FailureOr<bool> rankWithBackward(MutableArrayRef<Candidate> candidates,
                                   Operation *op, ArrayRef<Shard> operands,
                                   SdpaBackwardOp backward);
  LogicalResult explain(Operation *op, ArrayRef<Shard> operands,
                        ArrayRef<Candidate> candidates,
                        OpExplanation::Reason reason);

  const Mesh &mesh;
  func::FuncOp function;
  Footprint footprint;
  Documents<int64_t> documents;
  Explanation *explanation;
  std::optional<double> memoryLimit;
  int64_t microBatches;
  /// For a report: what the slowest rank takes for an op, once.
  DenseMap<Operation *, double> seconds;
  /// The layers of a model repeat the same few programs.
  llvm::StringMap<Findings> findings;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_PLANNER_H
