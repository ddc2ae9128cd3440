//===- Summary.h - What every format derives from an explanation ----------===//

#ifndef ATTN_LIB_EXPLAIN_SUMMARY_H
#define ATTN_LIB_EXPLAIN_SUMMARY_H

#include "attn/Dialect/Attn/Transforms/Explanation.h"

namespace mlir::attn {

using RankCosts = ArrayRef<std::pair<int64_t, RankCost>>;

/// Ops with the same tensors and traffic, as in the layers of a model.
using Repeats = SmallVector<const OpExplanation *>;

/// What one kind of collective comes to in a function.
struct Traffic {
  ExchangeKind kind;
  /// Those in which some rank receives something that way.
  int64_t ops;
  /// Of the rank that receives the most.
  double bytes;
};

struct FunctionSummary {
  /// Whether there is more to say than its one op does.
  bool needsOverview() const { return ops.size() != 1 || pipeline; }
  /// Those kinds that occur.
  SmallVector<Traffic> listTraffic() const;
  /// All `ops`, in the order of their first occurrences.
  SmallVector<Repeats, 0> findRepeats() const;

  StringAttr name;
  /// Those that move data, and the dialect's own but for hand-overs.
  SmallVector<const OpExplanation *> ops;
  /// Of the ranks on which all ops were costed. Memory is a maximum, not a sum.
  SmallVector<std::pair<int64_t, RankCost>, 0> totals;
  const PipelineExplanation *pipeline = nullptr;
};

SmallVector<FunctionSummary, 0> summarize(const Explanation &explanation);

/// Such as `layers.*.weight`, if the names differ only in a number.
std::string generalizeName(StringRef name);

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
