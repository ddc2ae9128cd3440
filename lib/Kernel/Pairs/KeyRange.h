//===- KeyRange.h - The key tiles that a block of queries visits ----------===//
//
// Schedules count steps, and only this class knows the tile of each. The one
// that may overhang the last key comes first.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H
#define ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H

#include "AllowedColumns.h"
#include "PairTiles.h"
#include "TilePairs.h"

namespace mlir::attn {

/// The queries in a workgroup's rows, which do not descend. All are local
/// indices, as i64s.
struct QueryRows {
  /// For the launch's block. With `packedHeads`, that is one of a run of n
  /// heads, and packed row r is query r / n of the run's head r % n.
  explicit QueryRows(Launch &launch,
                     std::optional<Launch::Divisor> packedHeads = std::nullopt);

  /// These take the i32 number of a row in the block.
  Expr getQuery(Expr row) const;
  Expr getHead(Expr row) const;
  /// The block's rows of a tensor that has one for each query and head.
  Matrix of(const DeviceTensor &tensor) const;

  /// The rows of the queries `[begin, end)`.
  RowRange find(Expr begin, Expr end) const;

  RowBlock block;
  /// By slot.
  Rows indices, heads;
  std::optional<Launch::Divisor> packedHeads;
  Expr firstHead;
};

struct KeyTile {
  /// The local index of its first key, as an i32. With lists of keys, it is a
  /// number among the `GatheredColumns`.
  Expr first;
  Expr needsMask;
};

class KeyRange {
public:
  /// The first order lets a schedule have a loop without a mask. Lists are
  /// always in that order.
  enum class Order { MaskedFirst, Downward };

  /// A block that is cut into pieces has nearly equal runs of steps in each.
  KeyRange(Launch &launch, const Geometry &geometry, QueryRows rows,
           Order order = Order::MaskedFirst);
  KeyRange(Launch &launch, const Geometry &geometry,
           Order order = Order::MaskedFirst)
      : KeyRange(launch, geometry, QueryRows(launch, geometry.getPackedHeads()),
                 order) {}

  /// The steps are `[begin, end)`, and with the masked ones first, those are
  /// below `maskedEnd`.
  Expr getBegin() const { return begin; }
  Expr getMaskedEnd() const { return maskedEnd; }
  Expr getEnd() const { return end; }
  Expr hasSteps() const { return begin < end; }

  Expr getFirstKey(Expr step) const;
  KeyTile getTile(Expr step) const;
  /// Going downward: the steps that concern `count` of the rows, from `first`.
  std::pair<Expr, Expr> getStepsOf(Expr first, int64_t count) const;
  /// Counts only keys that exist, which `key_lengths` may make fewer.
  Expr countKeysFrom(Expr key) const {
    return gathered ? key.like(tileSize) : keyCount - key;
  }
  const QueryRows &getRows() const { return rows; }
  Expr getKeyHead() const { return keyHead; }
  RowMap mapKeys() const { return geometry.sequences.mapKeys(sequence); }
  /// The tile of K or V that starts at `key`.
  Matrix getKeys(const DeviceTensor &tensor, Expr key,
                 bool mayNeedMask = true) const {
    return tensor.getTile(gathered ? gathered->map(mapKeys(), mayNeedMask)
                                   : mapKeys(),
                          keyHead, key, tileSize);
  }

  /// Comes before the products of a tile, which may then skip some rows.
  void beginTile(KeyTile tile);

  TilePairs getPairs(KeyTile tile, ElementReader bias = nullptr) const {
    return {workgroup,
            geometry,
            {sequence, rows.heads, rows.indices, tile.first,
             /*rowsAreKeys=*/false, /*hasPlainRows=*/!rows.packedHeads,
             tile.needsMask, gathered ? &*gathered : nullptr},
            bias ? std::move(bias) : pairTiles.readBias(),
            pairTiles.readAllow()};
  }
  /// Whether keys before the last may hold anything: those of padding, and
  /// pages that no query sees.
  bool hasPaddedKeys() const {
    return geometry.operands.keySegments || Value(firstSeen);
  }
  std::optional<RowChoice> findPaddedKeys(KeyTile tile) const;
  std::optional<RowChoice> findPaddedQueries() const;
  const AllowedColumns &getAllowed() const { return allowed; }

  /// An i64, without what overhangs.
  Expr countScores() const;

private:
  void narrowTo(Expr piece, Expr pieces);

  Workgroup &workgroup;
  const Geometry &geometry;
  QueryRows rows;
  Order order;
  int64_t tileSize;
  Expr keyHead;
  Sequence sequence;
  /// i32s. Only pages under a window have the last.
  Expr keyCount, begin, maskedEnd, end, firstSeen;
  /// The steps follow the list, if there is one.
  KeyTiles<Expr> tiles;
  std::optional<TileList> list;
  std::optional<GatheredColumns> gathered;
  AllowedColumns allowed;
  PairTiles pairTiles;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_KEYRANGE_H
