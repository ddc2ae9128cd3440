//===- Coordinates.h - What the loops of attention run along --------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_COORDINATES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_COORDINATES_H

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Clauses.h"

namespace mlir::attn {

/// \name In `Indexed::loops`, after the `PairDim`s
/// @{
constexpr int64_t kFeature = kPairDimCount;
/// The copies of a K/V head that a program has made for its query heads.
constexpr int64_t kCopy = kFeature + 1;
/// The rest are further loops over the batch or the heads.
constexpr int64_t kCoordinateCount = kCopy + 7;
/// @}

/// The coordinates that make up one dimension of `attn.sdpa`, major first.
using Parts = SmallVector<int64_t, 2>;

struct Coordinates {
  /// Of the last product, if operand `side` has the weights.
  static std::optional<Coordinates> of(linalg::LinalgOp op, unsigned side);

  /// The coordinate of each loop.
  SmallVector<int64_t> loops;
  /// By `PairDim`, which is also the first part. The other parts of the heads
  /// run within a group.
  std::array<Parts, kPairDimCount> parts{
      {{kPairBatch}, {kPairHead}, {kPairQuery}, {kPairKey}}};
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_COORDINATES_H
