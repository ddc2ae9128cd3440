//===- QueryGradient.h - dQ of a block of queries -------------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_QUERYGRADIENT_H
#define ATTN_LIB_KERNEL_ATTENTION_QUERYGRADIENT_H

#include "Backward.h"
#include "Kernel/Pairs/KeyRange.h"

namespace mlir::attn {

struct QueryGradientKernel {
  QueryGradientKernel(Backward &backward, Value destination);

  const LocalAttention &attention;
  GradientForm sums;
  Launch launch;
  BackwardInputs in;
  DeviceTensor dquery;
  Geometry geometry;
};

/// What a block of queries does between the products, in any schedule.
class QueryGradientSteps {
public:
  QueryGradientSteps(QueryGradientKernel &kernel, const KeyRange &range);

  /// From Q K^T in `scores` and dout V^T in `gradients` to dS in the latter.
  void computeScoreGradients(const TilePairs &pairs);
  void store();

  std::unique_ptr<Tile> scores, gradients, sum;

private:
  QueryGradientKernel &kernel;
  Workgroup &workgroup;
  const KeyRange &range;
  /// The statistics of the block's queries, indexed by `Statistic`.
  SmallVector<Rows, 0> statistics;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_QUERYGRADIENT_H
