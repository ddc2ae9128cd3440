//===- KeyRange.cpp - The key tiles that a block of queries visits --------===//

#include "KeyRange.h"

using namespace mlir;
using namespace mlir::attn;

static QueryRows getQueryRows(Launch &launch, const Geometry &geometry) {
  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Type i64 = block.first.getType();
  QueryRows rows{
      block.batch,
      workgroup.toUniform(geometry.getKeyHead(block.head)).toUnsigned(i64),
      block.first,
      block.first + block.count.to(i64) - 1,
      {},
      {},
      block.count};
  for (Expr row : workgroup.getRowIndices()) {
    rows.indices.push_back(block.first + row.to(i64));
    rows.heads.push_back(block.head);
  }
  return rows;
}

KeyRange::KeyRange(Launch &launch, const Geometry &geometry)
    : KeyRange(launch.getWorkgroup(), geometry,
               getQueryRows(launch, geometry)) {}

KeyRange::KeyRange(Workgroup &workgroup, const Geometry &geometry,
                   const QueryRows &rows)
    : workgroup(workgroup), geometry(geometry), rows(rows),
      tileSize(workgroup.getTiling().columns) {
  Type i32 = rows.count.getType();
  keyCount = geometry.getKeys(rows.batch).count.to(i32);
  Mask<Expr> mask = geometry.getMask(rows.batch);
  begin = workgroup.getInteger(0);
  if (geometry.lists) {
    list = geometry.lists->get(workgroup, rows.batch, rows.heads.front(),
                               rows.keyHead, rows.first);
    end = list->count;
    maskedEnd = list->maskedCount;
  } else {
    tiles =
        toUniform(workgroup, mask.getKeyTiles(rows.first, rows.last, tileSize));
    end = tiles.end - tiles.begin;
    maskedEnd = end - (tiles.fullEnd - tiles.fullBegin);
  }
  for (Expr query : rows.indices) {
    if (mask.hasKeyBegin())
      allowed.begin.push_back(mask.getKeyBegin(query).to(i32));
    allowed.end.push_back(mask.getKeyEnd(query).to(i32));
  }
}

Expr KeyRange::getFirstKey(Expr step) const {
  if (list)
    return list->get(step) * tileSize;
  // Downward from the end, but with the masked tiles at the other end moved up.
  Expr tile = tiles.end - 1 - step;
  if (!allowed.begin.empty()) {
    // Without a full tile the order stays, so that one that overhangs is first.
    Expr early = select(tiles.fullBegin < tiles.fullEnd,
                        tiles.fullBegin - tiles.begin, step.like(0)),
         late = tiles.end - tiles.fullEnd;
    tile = select(
        step < late, tile,
        select(step < late + early, tiles.begin + step - late, tile + early));
  }
  return tile * tileSize;
}

void KeyRange::narrowTo(Expr piece, Expr pieces) {
  Expr steps = end - begin, least = steps / pieces, longer = steps % pieces;
  auto getStart = [&, origin = begin](Expr index) {
    return origin + index * least + min(index, longer);
  };
  begin = getStart(piece);
  end = getStart(piece + 1);
  maskedEnd = min(max(maskedEnd, begin), end);
}

Expr KeyRange::countScores() const {
  Type i64 = rows.first.getType();
  Expr stored = geometry.keys.count.to(keyCount.getType());
  Expr overhang = max(tileSize - (stored - getFirstKey(begin)), 0);
  Expr keys = max((end - begin) * tileSize - overhang, 0);
  return rows.count.to(i64) * keys.to(i64);
}
