//===- Summary.h - What every format derives from an explanation ----------===//

#ifndef ATTN_LIB_EXPLAIN_SUMMARY_H
#define ATTN_LIB_EXPLAIN_SUMMARY_H

#include "attn/Dialect/Attn/Transforms/Explanation.h"

namespace mlir::attn {

using RankCosts = ArrayRef<std::pair<int64_t, RankCost>>;

struct FunctionSummary {
  StringAttr name;
  /// Those that move data, and the dialect's own but for hand-overs.
  SmallVector<const OpExplanation *> ops;
  /// Of the ranks on which all ops were costed. Memory is a maximum, not a sum.
  SmallVector<std::pair<int64_t, RankCost>, 0> totals;
  const PipelineExplanation *pipeline = nullptr;
};

SmallVector<FunctionSummary, 0> summarize(const Explanation &explanation);

bool isForward(const OpExplanation &op);
bool isBackward(const OpExplanation &op);
bool movesData(const OpExplanation &op);
bool hasTypicalExtents(const OpExplanation &op);

struct NamedTensor {
  std::string name;
  const OpExplanation::Tensor &tensor;
};

/// Operands, then results.
std::vector<NamedTensor> nameTensors(const OpExplanation &op);

/// How attention's work is divided among the ranks.
struct Parallelism {
  /// Null for other ops.
  static std::optional<Parallelism> of(const Mesh &mesh,
                                       const OpExplanation &op);

  std::array<std::pair<StringRef, SplitAttr>, 4> getLevels() const {
    return {{{"batch", batch},
             {"heads", heads},
             {"queries", queries},
             {"keys", keys}}};
  }

  SplitAttr batch, heads, queries, keys;
  /// The axes along which ranks repeat each other's work.
  SmallVector<StringAttr> repeated = {};
};

} // namespace mlir::attn

#endif // ATTN_LIB_EXPLAIN_SUMMARY_H
