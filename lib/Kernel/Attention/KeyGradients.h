//===- KeyGradients.h - dK and dV of a block of keys ----------------------===//
//
// The scores are computed transposed, with the keys as rows, so that P^T and
// dS^T are left operands as they are. Queries that overhang need no mask, since
// their Q, dout and statistics are zero, unless a clause or a region reads
// them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_KEYGRADIENTS_H
#define ATTN_LIB_KERNEL_ATTENTION_KEYGRADIENTS_H

#include "Backward.h"
#include "Kernel/Pairs/QueryRange.h"

namespace mlir::attn {

struct KeyGradientKernel {
  KeyGradientKernel(Backward &backward, Value dkey, Value dvalue,
                    Value querySum);

  /// The top of the tile's rows in a tensor that has one for each query.
  Matrix getQueryRows(const DeviceTensor &tensor, QueryTile tile);

  const LocalAttention &attention;
  Launch launch;
  BackwardInputs in;
  std::optional<DeviceTensor> dkey, dvalue, querySum;
  Geometry geometry;
  /// Whether `querySum` is an ordered sum.
  bool takesTurns;
};

/// What a block of keys does between the products, in any schedule.
class KeyGradientSteps {
public:
  KeyGradientSteps(KeyGradientKernel &kernel, const QueryRange &range);

  /// From K Q^T to P^T, in `probabilities`. Scores that have a slope wait for
  /// the next step.
  void computeProbabilities(QueryTile tile, StatisticReader read);
  /// From V dout^T to dS^T, in `gradients`.
  void computeScoreGradients(QueryTile tile, StatisticReader read);

  /// Adds the two sums.
  void addTo(Carried &carried);
  void store();

  /// Those that the wanted gradients do not need are null.
  std::unique_ptr<Tile> probabilities, gradients, keySum, valueSum;

private:
  ScoreGradients getSteps(QueryTile tile);
  bool needsSlope() const { return gradients && kernel.attention.hasSlope(); }

  KeyGradientKernel &kernel;
  Workgroup &workgroup;
  const QueryRange &range;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_KEYGRADIENTS_H
