//===- VariantOperands.h - What a kernel reads for a variant --------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_VARIANTOPERANDS_H
#define ATTN_LIB_KERNEL_PAIRS_VARIANTOPERANDS_H

#include "DocumentSpans.h"
#include "Kernel/Core/Inliner.h"
#include "MaskBits.h"
#include "Scale.h"

namespace mlir::attn {

struct LocalAttention;

/// The global positions of a rank's queries or keys, as i32s. Unless they are
/// consecutive, a table spares each element the divisions of an index set.
class RowPositions {
public:
  /// Fills and passes the table, if one is needed.
  RowPositions(Launch &launch, const LocalAttention &attention, bool ofKeys);

  /// `index` is an i32, and may lie past the last.
  Expr get(const Positions<Expr> &set, Expr index) const;
  bool areConsecutive() const { return !table; }

private:
  std::optional<DeviceArray> table;
};

/// Plain attention passes only its scale.
struct VariantOperands {
  /// Passes the tensors.
  VariantOperands(Launch &launch, const LocalAttention &attention);
  void passScalars(Launch &launch, const LocalAttention &attention);

  std::optional<DeviceArray> bias, allow, querySegments, keySegments, seed,
      keyScales, valueScales;
  /// These take the place of `allow` and `bias`, if the mask is packed or the
  /// schedule brings the bias in tiles.
  std::optional<MaskBits> maskBits;
  std::optional<DeviceTensor> tiledBias;
  /// An i32: 0 if one row of that bias serves all queries, and else 1.
  Expr biasRowStep;
  /// The ranges of ids in each tile, from the `Wave`, if there are segments.
  std::optional<DeviceArray> queryRanges, keyRanges;
  std::optional<DocumentSpans> documents;
  SmallVector<Capture, 0> captures;
  /// The global positions. Only regions and dropout need them.
  std::optional<RowPositions> queries, keys;
  Positions<Expr> batches;
  /// The op's scale, and `LocalAttention::getScoreFactor`. Only a kernel with
  /// products has them.
  Expr scale;
  ScoreScale scoreScale;

private:
  SmallVector<ScaleOperand, 0> scales;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_VARIANTOPERANDS_H
