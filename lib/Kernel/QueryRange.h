//===- QueryRange.h - The query tiles that a block of keys visits ---------===//
//
// A block of keys visits the query tiles of all heads that read its K/V head,
// which sums a group without expanding K and V. They form one sequence, so that
// fetching runs ahead across heads.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_QUERYRANGE_H
#define ATTN_LIB_KERNEL_QUERYRANGE_H

#include "Geometry.h"
#include "Softmax.h"

namespace mlir::attn {

/// Local indices, as i32s.
struct QueryTile {
  Expr head, index;
};

class QueryRange {
public:
  /// In the second order, a block's sequence starts like that of the block of
  /// keys before it, so that it can follow that one closely.
  enum class Order { HeadByHead, LastQueriesFirst };

  QueryRange(Workgroup &workgroup, const Geometry &geometry, RowBlock block,
             Order order = Order::HeadByHead);

  /// Emits a loop. `visit` gets a tile and the next, which may not exist.
  void forEach(Carried carried,
               function_ref<void(QueryTile, QueryTile)> visit) const;

  QueryTile getFirst() const {
    return {firstHead,
            order == Order::HeadByHead ? tiles.begin : tiles.end - 1};
  }
  Expr exists(QueryTile tile) const {
    return (tile.head < endHead) &
           (order == Order::HeadByHead ? tile.index < tiles.end
                                       : tiles.begin <= tile.index);
  }
  /// How many earlier blocks of keys visit a tile that this one visits.
  Expr countEarlierVisits(QueryTile tile) const;
  Expr getFirstQuery(QueryTile tile) const { return tile.index * tileSize; }
  Expr countQueriesFrom(QueryTile tile) const {
    return queryCount - getFirstQuery(tile);
  }

  /// Sets the pairs that are not allowed to -inf, apart from the queries that
  /// overhang.
  void mask(Tile &scores, QueryTile tile) const;

private:
  QueryTile getNext(QueryTile tile) const;

  Order order;
  const Mask<Expr> &pairs;
  int64_t blockSize, tileSize;
  /// i32s.
  Expr blockIndex, queryCount, firstHead, endHead;
  QueryTiles<Expr> tiles;
  AllowedColumns allowed;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_QUERYRANGE_H
