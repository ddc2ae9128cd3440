//===- Explanation.h - What the partitioner did, and why ------------------===//

#ifndef ATTN_DIALECT_ATTN_TRANSFORMS_EXPLANATION_H
#define ATTN_DIALECT_ATTN_TRANSFORMS_EXPLANATION_H

#include "attn/Analysis/Cost/Cost.h"
#include "mlir/Pass/Pass.h"

namespace mlir::attn {

/// One op, or the resharding of a function's results at its `func.return`. All
/// figures are for the typical extents.
struct OpExplanation {
  struct Tensor {
    Type element;
    SmallVector<int64_t> shape;
    /// Outside the op, and while it computes. Axes of size 1 are left out.
    SmallVector<SplitAttr> stored, working;
    /// Whether `shape` has a typical size in place of a dynamic extent.
    bool isTypical = false;
    /// Whether `working` splits the query heads, and a rank has the K/V heads
    /// that its part reads.
    bool cutsGroups = false;
  };

  /// A strategy that was costed. Each figure is the highest among the ranks
  /// that were sampled for the choice.
  struct Candidate {
    /// Names each axis that splits the sequence; null if there is none.
    StrategyAttr strategy;
    RankCost worst;
    double meanBytesReceived = 0;
    /// Whether it agrees with the op's `strategy`, and with the memory limit.
    bool isAllowed = true, fits = true;
    /// Whether it sends rows of a K/V cache.
    bool movesCache = false;
  };

  /// What set the chosen candidate above the next best that is allowed.
  enum class Reason {
    OnlyChoice,
    Requested,
    Memory,
    Time,
    Bytes,
    MeanBytes,
    Tie,
    Cache,
    Backward
  };

  Location loc;
  StringAttr function;
  OperationName name;
  /// Null unless the op is attention and has one.
  MaskAttr mask = nullptr;
  SmallVector<Tensor, 0> operands = {}, results = {};
  /// The chosen one first, then from best to worst.
  SmallVector<Candidate> candidates = {};
  Reason reason = Reason::OnlyChoice;
  /// By ascending rank. A report that would take too long has evenly spread
  /// ranks instead of all. `peakBytes` includes all else that the rank holds.
  SmallVector<std::pair<int64_t, RankCost>, 0> ranks = {};
  /// Of attention's last operands.
  SmallVector<Clause> clauses = {};
  /// The names of the function's arguments that it reads, such as weights.
  SmallVector<std::string, 0> arguments = {};
  /// The function's typical ones.
  Documents<int64_t> documents = {};
  /// Where it runs; null for everywhere. `attn.hand_over` has a source too.
  StageAttr stage = nullptr, sourceStage = nullptr;
};

/// The modelled course of a function that has stages.
struct PipelineExplanation {
  /// Of the whole call, the share in which a stage waits or hands over.
  double getIdleShare(size_t stage) const {
    return seconds > 0 ? std::max(0.0, 1 - busySeconds[stage] / seconds) : 0;
  }

  StringAttr function, axis;
  int64_t microBatches;
  SmallVector<double> busySeconds;
  double seconds;
};

struct Explanation {
  Mesh mesh;
  SmallVector<OpExplanation, 0> ops;
  SmallVector<PipelineExplanation, 0> pipelines = {};
  /// What the passes had to say, such as why some attention was not raised.
  SmallVector<std::pair<Location, std::string>, 0> remarks = {};
};

/// `-attn-partition`, which also fills `explanation`.
std::unique_ptr<Pass> createExplainingPartitionPass(Explanation &explanation);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_TRANSFORMS_EXPLANATION_H
