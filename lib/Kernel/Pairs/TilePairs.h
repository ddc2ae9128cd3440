//===- TilePairs.h - What a variant does to each pair of a tile -----------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H
#define ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H

#include "Geometry.h"
#include "attn/Analysis/Scalar/Dropout.h"

namespace mlir::attn {

/// Where a tile of scores lies, in local indices.
struct TilePlace {
  /// i64s. Each slot has its own query head.
  Expr batch;
  Rows heads, rows;
  /// An i32.
  Expr firstColumn;
  bool rowsAreKeys;
};

/// Emits nothing for plain attention. It works for pairs that overhang too,
/// with results that mean nothing.
class TilePairs {
public:
  TilePairs(Workgroup &workgroup, const Geometry &geometry, TilePlace place);

  const LocalAttention &getAttention() const { return geometry.attention; }

  struct Score {
    /// The score, divided by `Variant::getScoreFactor`.
    Expr value;
    /// Its derivative by the scaled product, if that was asked for.
    Expr slope;
  };
  /// Turns q.k into a score, which is -inf where `allow` is false.
  Score getScore(Expr product, Element at, bool wantsSlope = false) const;

  /// Returns the test of `segments` and `where`, which is empty without both.
  std::function<Expr(Element)> getCondition() const;

  /// `value`, or 0 if dropout drops the pair.
  Expr drop(Expr value, Element at) const;

private:
  /// A number of the query, and one of the key.
  struct Sides {
    Expr query, key;
  };
  Sides orient(Expr row, Expr column) const {
    return place.rowsAreKeys ? Sides{column, row} : Sides{row, column};
  }
  Expr getColumn(Element at) const {
    return place.firstColumn + at.threadColumn + at.columnOffset;
  }

  /// These take an i32 index along the rows or the columns.
  Expr clamp(Expr index, bool isKey) const;
  Expr getPosition(Expr index, bool isKey) const;
  Expr getSegment(Expr index, bool isKey) const;

  Sides getPositions(Element at) const;
  Expr read(const DeviceArray &pairs, Element at) const;
  SmallVector<Expr> callRegion(Block &body, SmallVector<Expr> arguments,
                               Element at) const;

  Workgroup &workgroup;
  const Geometry &geometry;
  const Variant &variant;
  const VariantOperands &operands;
  TilePlace place;
  /// What the variant needs of each slot, outside of a CPU's loop over columns.
  Expr globalBatch;
  Rows globalHeads, rowPositions, rowSegments;
  SmallVector<DropoutPattern, 0> patterns;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H
