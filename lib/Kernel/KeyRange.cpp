//===- KeyRange.cpp - The key tiles that a block of queries visits --------===//

#include "KeyRange.h"

#include "Softmax.h"

using namespace mlir;
using namespace mlir::attn;

QueryRows QueryRows::of(Workgroup &workgroup, const Geometry &geometry,
                        RowBlock block) {
  Type i64 = block.first.getType();
  return {
      block.batch,
      workgroup.toUniform(geometry.getKeyHead(block.head)).toUnsigned(i64),
      block.first,
      block.first + block.count.to(i64) - 1,
      llvm::map_to_vector(workgroup.getRowIndices(),
                          [&](Expr row) { return block.first + row.to(i64); }),
      block.count};
}

KeyRange::KeyRange(Workgroup &workgroup, const Geometry &geometry,
                   const QueryRows &rows)
    : rows(rows), tileSize(workgroup.getPlan().columns) {
  Type i32 = rows.count.getType();
  keyCount = geometry.keys.count.to(i32);
  KeyTiles<Expr> tiles =
      geometry.mask.getKeyTiles(rows.first, rows.last, tileSize);
  begin = workgroup.getInteger(0);
  end = workgroup.toUniform(tiles.end);
  maskedEnd = end - workgroup.toUniform(tiles.fullEnd);
  lastTile = end - 1;
  for (Expr query : rows.indices)
    keyEnd.push_back(geometry.mask.getKeyEnd(query).to(i32));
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

void KeyRange::mask(Tile &scores, KeyTile tile) const {
  Carried carried;
  scores.addTo(carried);
  when(tile.needsMask, carried, [&] {
    maskFrom(scores, llvm::map_to_vector(keyEnd, [&](Expr limit) {
               return limit - tile.first;
             }));
  });
}

Expr KeyRange::countScores() const {
  Type i64 = rows.first.getType();
  Expr overhang = max(tileSize - countKeysFrom(getFirstKey(begin)), 0);
  Expr keys = max((end - begin) * tileSize - overhang, 0);
  return rows.count.to(i64) * keys.to(i64);
}
