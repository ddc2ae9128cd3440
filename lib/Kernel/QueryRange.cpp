//===- QueryRange.cpp - The query tiles that a block of keys visits -------===//

#include "QueryRange.h"

#include "Softmax.h"

using namespace mlir;
using namespace mlir::attn;

QueryRange::QueryRange(Workgroup &workgroup, const Geometry &geometry,
                       RowBlock block, Order order)
    : order(order), tileSize(workgroup.getPlan().columns) {
  Type i32 = block.count.getType(), i64 = block.first.getType();
  blockIndex = block.first.to(i32) / workgroup.getPlan().rows;
  queryCount = geometry.queries.count.to(i32);
  for (Expr row : workgroup.getRowIndices())
    queryBegin.push_back(
        geometry.mask.getQueryBegin(block.first + row.to(i64)).to(i32));
  QueryTiles<Expr> tiles = geometry.mask.getQueryTiles(
      block.first, block.first + workgroup.getPlan().rows - 1, tileSize);
  begin = workgroup.toUniform(tiles.begin);
  end = divideUp(queryCount, tileSize);
  fullBegin = workgroup.toUniform(tiles.fullBegin);
  auto heads = geometry.getQueryHeads(block.head);
  firstHead = workgroup.toUniform(heads.first);
  endHead = workgroup.toUniform(heads.second);
}

QueryTile QueryRange::getNext(QueryTile tile) const {
  if (order == Order::HeadByHead) {
    Expr staysInHead = tile.index + 1 < end;
    return {select(staysInHead, tile.head, tile.head + 1),
            select(staysInHead, tile.index + 1, begin)};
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
  Type i64 = begin.getBuilder().getI64Type();
  Expr steps = (endHead - firstHead).to(i64) * (end - begin).to(i64);
  loop(steps.like(0), steps, carried, [&](Expr) {
    QueryTile tile{position[0], position[1]}, next = getNext(tile);
    position = {next.head, next.index};
    visit(tile, next);
  });
}

void QueryRange::mask(Tile &scores, QueryTile tile) const {
  Carried carried;
  scores.addTo(carried);
  when(tile.index < fullBegin, carried, [&] {
    maskBefore(scores, llvm::map_to_vector(queryBegin, [&](Expr limit) {
                 return limit - getFirstQuery(tile);
               }));
  });
}
