//===- ScoreGradients.h - From two products to P and dS -------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_SCOREGRADIENTS_H
#define ATTN_LIB_KERNEL_ATTENTION_SCOREGRADIENTS_H

#include "Kernel/Pairs/AllowedColumns.h"

namespace mlir::attn {

/// What the backward pass knows of each query. A weight is
/// `exp2((score - shift) log2(e) + offset)`. Only where `lse` is coarse is the
/// shift `lse` and not 0, and the offset then has just what `lse` has lost.
enum class Statistic {
  Offset,
  /// dout . out - dlse
  Delta,
  Shift,
};

/// Gives a statistic of an element's query.
using StatisticReader = function_ref<Expr(Statistic, Element)>;

/// The steps of every backward kernel on one tile, whichever way it lies.
struct ScoreGradients {
  /// From q.k in `scores` to P. With `gradients`, dropout is left to `finish`.
  void computeProbabilities(StatisticReader read);
  /// Then from dout.v in `gradients` to dS, unless the scores have a slope.
  void finish(StatisticReader read);

  /// Both steps at once. With `wantsSlope`, dS is by the scaled product and
  /// otherwise by the final score. A tile of slopes would not fit in registers.
  void computeBoth(StatisticReader read, bool wantsSlope);

  Workgroup &workgroup;
  const TilePairs &pairs;
  const AllowedColumns &allowed;
  Tile &scores;
  Tile *gradients;
  /// Whether `scores` must end as P after dropout, but for dropout's scale.
  bool keepsProbabilities;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_SCOREGRADIENTS_H
