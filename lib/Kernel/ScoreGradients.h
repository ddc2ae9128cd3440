//===- ScoreGradients.h - From two products to P and dS -------------------===//

#ifndef ATTN_LIB_KERNEL_SCOREGRADIENTS_H
#define ATTN_LIB_KERNEL_SCOREGRADIENTS_H

#include "Variant/TilePairs.h"

namespace mlir::attn {

/// The steps of every backward kernel on one tile, whichever way it lies.
struct ScoreGradients {
  /// Gives a statistic of an element's query.
  using Statistic = function_ref<Expr(Element)>;

  /// From q.k in `scores` to P. With `gradients`, dropout is left to `finish`.
  void computeProbabilities(Statistic getOffset);
  /// Then from dout.v in `gradients` to dS, unless the scores have a slope.
  void finish(Statistic getDelta);

  /// Both steps at once. With `wantsSlope`, dS is by the scaled product and
  /// otherwise by the final score. A tile of slopes would not fit in registers.
  void computeBoth(Statistic getOffset, Statistic getDelta, bool wantsSlope);

  Workgroup &workgroup;
  TilePairs pairs;
  /// Sets what the masks exclude to -inf.
  std::function<void(Tile &, const TilePairs &)> mask;
  Tile &scores;
  Tile *gradients;
  /// Whether `scores` must end as P after dropout, but for dropout's scale.
  bool keepsProbabilities;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_SCOREGRADIENTS_H
