//===- QueryRange.cpp - The query tiles that a block of keys visits -------===//

#include "QueryRange.h"

using namespace mlir;
using namespace mlir::attn;

QueryRange::QueryRange(Workgroup &workgroup, const Geometry &geometry,
                       RowBlock block, Order order)
    : order(order), pairs(geometry.mask), blockSize(workgroup.getPlan().rows),
      tileSize(workgroup.getPlan().columns) {
  Type i32 = block.count.getType(), i64 = block.first.getType();
  blockIndex = block.first.to(i32) / blockSize;
  queryCount = geometry.queries.count.to(i32);

  for (Expr row : workgroup.getRowIndices()) {
    Expr key = block.first + row.to(i64);
    allowed.begin.push_back(pairs.getQueryBegin(key).to(i32));
    if (pairs.hasKeyBegin())
      allowed.end.push_back(pairs.getQueryEnd(key).to(i32));
  }
  tiles = toUniform(
      workgroup,
      pairs.getQueryTiles(block.first, block.first + blockSize - 1, tileSize));
  // The same, but without a register.
  if (!pairs.hasKeyBegin())
    tiles.end = divideUp(queryCount, tileSize);
  auto heads = geometry.getQueryHeads(block.head);
  firstHead = workgroup.toUniform(heads.first);
  endHead = workgroup.toUniform(heads.second);
}

QueryTile QueryRange::getNext(QueryTile tile) const {
  if (order == Order::HeadByHead) {
    Expr staysInHead = tile.index + 1 < tiles.end;
    return {select(staysInHead, tile.head, tile.head + 1),
            select(staysInHead, tile.index + 1, tiles.begin)};
  }
  Expr staysInTile = tile.head + 1 < endHead;
  return {select(staysInTile, tile.head + 1, firstHead),
          select(staysInTile, tile.index, tile.index - 1)};
}

void QueryRange::forEach(Carried carried,
                         function_ref<void(QueryTile, QueryTile)> visit) const {
  QueryTile first = getFirst();
  SmallVector<Expr> position{first.head, first.index};
  carried.insert(carried.begin(), &position);
  when(exists(first), carried, [&] {
    repeat(firstHead.getBuilder(), carried, [&] {
      QueryTile tile{position[0], position[1]}, next = getNext(tile);
      position = {next.head, next.index};
      visit(tile, next);
      return exists(next);
    });
  });
}

Expr QueryRange::countEarlierVisits(QueryTile tile) const {
  // All do, from the one with the first key that the tile's first query sees.
  Expr query = getFirstQuery(tile).to(blockIndex.getBuilder().getI64Type());
  return max(blockIndex -
                 pairs.getKeyBegin(query).to(blockIndex.getType()) / blockSize,
             0);
}

void QueryRange::mask(Tile &scores, QueryTile tile) const {
  Expr isNeeded = tile.index < tiles.fullBegin;
  if (!allowed.end.empty())
    isNeeded = isNeeded | (tiles.fullEnd <= tile.index);
  allowed.mask(scores, isNeeded, getFirstQuery(tile));
}
