//===- Trial.h - One op, partitioned to be costed -------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_TRIAL_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_TRIAL_H

#include "Planner.h"

namespace mlir::attn {

class Planner::Trial {
public:
  /// Stands in for the operands with empty tensors of typical extents.
  Trial(Planner &planner, Operation *op, ArrayRef<Shard> operands);

  /// Returns an attention op's splits before any strategy has changed them.
  AttentionSplits getStoredSplits();

  /// A `backward` op follows under the same strategy, and is costed too.
  LogicalResult partition(StrategyAttr strategy,
                          SdpaBackwardOp backward = nullptr);

  /// \name After `partition`
  /// @{
  RankCost getCost(int64_t rank);
  /// How many ops the cost model executes for the last rank.
  int64_t measureEffort();
  void describeTensors(OpExplanation &entry, StrategyAttr strategy);
  /// @}

private:
  LogicalResult append(SdpaBackwardOp backward, StrategyAttr strategy);
  RankCost runMicroBatches(int64_t rank);

  Planner &planner;
  Operation *op;
  Region region;
  LocalBuilder builder;
  SmallVector<Shard> operands, results;
  std::optional<CostModel> model;
  Findings *findings = nullptr;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_TRIAL_H
