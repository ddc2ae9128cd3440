//===- QueryRange.h - The query tiles that a block of keys visits ---------===//
//
// A block of keys visits the query tiles of all heads that read its K/V head,
// which sums a group without expanding K and V. They form one sequence, so that
// fetching runs ahead across heads.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_QUERYRANGE_H
#define ATTN_LIB_KERNEL_PAIRS_QUERYRANGE_H

#include "AllowedColumns.h"
#include "PairTiles.h"
#include "TilePairs.h"

namespace mlir::attn {

/// Local indices, as i32s.
struct QueryTile {
  Expr head, index;
  /// Its place in the tile list. Without one, it is the index.
  Expr step;
  /// How many tiles are left to visit, with this one.
  Expr left = {};
};

class QueryRange {
public:
  /// In the second order, a block's sequence starts like that of the block of
  /// keys before it, so that it can follow that one closely.
  enum class Order { HeadByHead, LastQueriesFirst };

  QueryRange(Workgroup &workgroup, const Geometry &geometry, RowBlock block,
             Order order = Order::HeadByHead);

  /// Keeps one of `pieces` nearly equal runs of the sequence.
  void narrowTo(Expr piece, Expr pieces);

  /// Where each head has its own columns, this emits a loop that narrows the
  /// sequence to one after the other. Otherwise it just calls `visit`.
  void forEachPart(const Carried &carried, function_ref<void()> visit);

  /// Emits a loop. `visit` gets a tile and the next, which may not exist.
  void forEach(Carried carried,
               function_ref<void(QueryTile, QueryTile)> visit) const;

  QueryTile getFirst() const { return getTile(firstHead, firstStep, count); }
  Expr exists(QueryTile tile) const { return 0 < tile.left; }
  /// The steps of each head.
  const QueryTiles<Expr> &getTiles() const { return tiles; }
  /// How many of the block's keys exist.
  Expr countKeys() const;

  /// Comes before the products of a tile, which may then skip some rows.
  void beginTile(QueryTile tile);
  /// How many earlier blocks of keys visit a tile that this one visits.
  Expr countEarlierVisits(QueryTile tile) const;
  Expr getFirstQuery(QueryTile tile) const { return tile.index * tileSize; }
  Expr countQueriesFrom(QueryTile tile) const {
    return gathered ? queryCount.like(tileSize)
                    : queryCount - getFirstQuery(tile);
  }
  /// Calls `use` with the places of a tile's queries in the batch entry.
  void withRows(QueryTile tile, Expr batch,
                function_ref<void(const RowMap &)> use) const;

  const Sequence &getSequence() const { return sequence; }

  std::optional<RowChoice> findPaddedKeys() const;
  std::optional<RowChoice> findPaddedQueries(QueryTile tile) const;
  TilePairs getPairs(QueryTile tile, ElementReader bias = nullptr) const;
  /// Queries that overhang are left alone, unless their scores could be NaN.
  const AllowedColumns &getAllowed() const { return allowed; }

private:
  QueryTile getTile(Expr head, Expr step, Expr left) const {
    return {head, list ? list->get(step) : step, step, left};
  }
  Rows findKeys() const;
  Expr needsMask(QueryTile tile) const;
  QueryTile getNext(QueryTile tile) const;

  Workgroup &workgroup;
  const Geometry &geometry;
  RowBlock block;
  Order order;
  Sequence sequence;
  Mask<Expr> pairs;
  /// Local i64s.
  Rows keys;
  int64_t blockSize, tileSize;
  /// i32s.
  Expr blockIndex, queryCount, firstHead, endHead, firstStep, count;
  QueryTiles<Expr> tiles;
  std::optional<TileList> list;
  std::optional<GatheredColumns> gathered;
  AllowedColumns allowed;
  PairTiles pairTiles;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_QUERYRANGE_H
