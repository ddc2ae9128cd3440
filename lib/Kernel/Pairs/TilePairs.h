//===- TilePairs.h - What a variant does to each pair of a tile -----------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H
#define ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H

#include "Geometry.h"
#include "attn/Analysis/Scalar/Dropout.h"

namespace mlir::attn {

/// Where a tile of scores lies, in local indices.
struct TilePlace {
  const Sequence &sequence;
  /// i64s. Each slot has its own query head.
  Rows heads, rows;
  /// An i32.
  Expr firstColumn;
  bool rowsAreKeys;
  /// Whether the rows are consecutive ones of one head.
  bool hasPlainRows;
  /// An i1. The condition is only tested where it holds.
  Expr needsMask;
  /// If set, `firstColumn` is among these, and not a local index.
  const GatheredColumns *gathered = nullptr;
};

/// Emits nothing for plain attention. It works for pairs that overhang too,
/// with results that mean nothing. Its constructor starts the loads that a mask
/// needs, so it is best made while the tile's product still runs.
class TilePairs {
public:
  /// `bias` and `allow` read the tiles of those that have been fetched.
  TilePairs(Workgroup &workgroup, const Geometry &geometry, TilePlace place,
            ElementReader bias, ElementReader allow);

  const ScoreScale &getScale() const { return operands.scoreScale; }
  Workgroup &getWorkgroup() const { return workgroup; }
  const TilePlace &getPlace() const { return place; }
  const LocalAttention &getAttention() const { return geometry.attention; }

  struct Score {
    /// The score, divided by `getScale`.
    Expr value;
    /// Its derivative by the scaled product, if that was asked for.
    Expr slope;
    /// What `value` lacks, if the caller takes that. All pairs have the same.
    double offset = 0;
  };
  /// Turns q.k into a score, which is -inf where `allow` is false.
  Score getScore(Expr product, Element at, bool wantsSlope = false,
                 bool takesOffset = false) const;

  /// The local index of an element's key or query, as an i32.
  Expr getColumn(Element at) const {
    return place.gathered
               ? gatheredColumn(at)
               : place.firstColumn + at.threadColumn + at.columnOffset;
  }

  /// The derivatives that `differentiateByReads` has made `reads` yield.
  SmallVector<Expr> getReads(Block &reads, Expr product, Element at) const;

  /// Returns the test of `segments`, `where`, a packed mask and lists, which is
  /// empty without them.
  ElementReader getCondition() const;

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
  void prepareGathered();
  void prepareCondition();
  void prepareDropout();

  Inliner::Position getRowPosition(unsigned slot) const;
  Inliner::Position getColumnPosition(Element at) const;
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
  Rows globalHeads, rowPositions, rowSegments, rowWords, rowBits;
  ElementReader bias, allow, maskBit, columnSegment, columnWord, gatheredColumn,
      columnBits;
  std::optional<DropoutPattern> dropout;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_TILEPAIRS_H
