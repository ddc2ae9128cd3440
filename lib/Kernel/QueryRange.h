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
    return {firstHead, order == Order::HeadByHead ? begin : end - 1};
  }
  Expr exists(QueryTile tile) const {
    return (tile.head < endHead) &
           (order == Order::HeadByHead ? 0 < countQueriesFrom(tile)
                                       : begin <= tile.index);
  }
  /// How many earlier blocks of keys visit a tile that this one visits. Under
  /// a causal mask or none, all do.
  Expr countEarlierVisits(QueryTile) const { return blockIndex; }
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
  int64_t tileSize;
  /// i32s.
  Expr blockIndex, queryCount, firstHead, endHead, begin, fullBegin, end;
  Rows queryBegin;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_QUERYRANGE_H
