//===- KeyRange.h - The key tiles that a block of queries visits ----------===//
//
// Schedules count steps, and only this class knows the tile of each. Tiles that
// need a mask come first, starting with the one that may overhang the last key.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H
#define ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H

#include "AllowedColumns.h"
#include "TilePairs.h"

namespace mlir::attn {

/// The queries in a workgroup's rows, which do not descend. All are local
/// indices, as i64s.
struct QueryRows {
  /// If they are consecutive queries of one head.
  RowBlock getBlock() const { return {batch, heads.front(), first, count}; }

  Expr batch, keyHead, first, last;
  Rows indices, heads;
  /// An i32.
  Expr count;
};

struct KeyTile {
  /// The local index of its first key, as an i32.
  Expr first;
  Expr needsMask;
};

class KeyRange {
public:
  KeyRange(Workgroup &workgroup, const Geometry &geometry,
           const QueryRows &rows);
  /// For the launch's block, whose rows are consecutive queries of one head.
  KeyRange(Launch &launch, const Geometry &geometry);

  /// Keeps one of `pieces` nearly equal runs of steps.
  void narrowTo(Expr piece, Expr pieces);

  /// The steps are `[begin, end)`, and those below `maskedEnd` need a mask.
  Expr getBegin() const { return begin; }
  Expr getMaskedEnd() const { return maskedEnd; }
  Expr getEnd() const { return end; }
  Expr hasSteps() const { return begin < end; }

  Expr getFirstKey(Expr step) const;
  KeyTile getTile(Expr step) const {
    return {getFirstKey(step), step < maskedEnd};
  }
  /// Counts only keys that exist, which `key_lengths` may make fewer.
  Expr countKeysFrom(Expr key) const { return keyCount - key; }
  const QueryRows &getRows() const { return rows; }

  TilePairs getPairs(KeyTile tile) const {
    return {workgroup,
            geometry,
            {rows.batch, rows.heads, rows.indices, tile.first,
             /*rowsAreKeys=*/false}};
  }
  std::optional<RowChoice> findPaddedKeys(KeyTile tile) const {
    return geometry.findPaddedKeys(rows.batch, tile.first, tile.needsMask);
  }
  /// Needs the block's rows to be consecutive queries of one head.
  std::optional<RowChoice> findPaddedQueries() const {
    return geometry.findPaddedQueries(rows.batch, rows.first);
  }
  /// Sets the scores of the pairs that are not allowed to -inf.
  void mask(Tile &scores, KeyTile tile, const TilePairs &pairs) const {
    allowed.mask(scores, tile.needsMask, tile.first, pairs.getCondition());
  }

  /// An i64, without what overhangs.
  Expr countScores() const;

private:
  Workgroup &workgroup;
  const Geometry &geometry;
  QueryRows rows;
  int64_t tileSize;
  /// i32s.
  Expr keyCount, begin, maskedEnd, end;
  /// The steps follow the list, if there is one.
  KeyTiles<Expr> tiles;
  std::optional<TileList> list;
  AllowedColumns allowed;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H
