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

/// Where dK or dV goes. It is empty if that is not wanted.
struct GradientDestination {
  GradientDestination(Launch &launch, StackedTerms buffers, int64_t access)
      : gradient(launch.passOptional(buffers.gradient, access)),
        stack(launch.passOptional(buffers.stack, ATTN_RT_WRITE)) {}

  explicit operator bool() const { return gradient.has_value(); }

  std::optional<DeviceTensor> gradient;
  /// Takes its place if the blocks are cut into several pieces.
  std::optional<DeviceTensor> stack;
};

struct KeyGradientKernel {
  /// `pieces` is a host value, if there are stacks.
  KeyGradientKernel(Backward &backward, const KernelShape &shape,
                    StackedTerms dkey, StackedTerms dvalue, Value querySum,
                    std::optional<Expr> pieces);

  /// For the launch's block.
  QueryRange getRange();
  /// The top of the tile's rows in a tensor that has one for each query. The
  /// first is only for rows that are neighbours.
  Matrix getQueryRows(const DeviceTensor &tensor, const QueryRange &range,
                      QueryTile tile);
  Matrix getQueryRows(const DeviceTensor &tensor, const QueryRange &range,
                      QueryTile tile, const RowMap &map);
  /// What the terms of dQ and dK are multiplied by.
  Expr getScale() const {
    return sums.areTerms ? geometry.operands.scale.like(1)
                         : geometry.operands.scale;
  }

  const LocalAttention &attention;
  GradientForm sums;
  Launch launch;
  BackwardInputs in;
  GradientDestination dkey, dvalue;
  std::optional<DeviceTensor> querySum;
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
  void computeProbabilities(const TilePairs &pairs, StatisticReader read);
  /// From V dout^T to dS^T, in `gradients`.
  void computeScoreGradients(const TilePairs &pairs, StatisticReader read);

  /// Adds the two sums.
  void addTo(Carried &carried);
  void store();

  /// Those that the wanted gradients do not need are null.
  std::unique_ptr<Tile> probabilities, gradients, keySum, valueSum;

private:
  ScoreGradients getSteps(const TilePairs &pairs);
  /// Where the sum accumulates, it starts as the destination times `factor`.
  std::unique_ptr<Tile> createSum(const DeviceTensor &destination,
                                  double factor);
  /// Whether the block is one of several pieces.
  Expr isPiece();
  void store(Tile &sum, Expr factor, const GradientDestination &destination);
  bool needsSlope() const { return gradients && kernel.attention.hasSlope(); }

  KeyGradientKernel &kernel;
  Workgroup &workgroup;
  const QueryRange &range;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_KEYGRADIENTS_H
