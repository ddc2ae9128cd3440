//===- KeyRange.cpp - The key tiles that a block of queries visits --------===//

#include "KeyRange.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

QueryRows::QueryRows(Launch &launch, std::optional<Launch::Divisor> packedHeads)
    : block(launch.getRowBlock()), packedHeads(packedHeads),
      firstHead(packedHeads ? block.head * packedHeads->value.toUnsigned(
                                               block.head.getType())
                            : block.head) {
  Workgroup &workgroup = launch.getWorkgroup();
  for (Expr row : workgroup.getRowIndices()) {
    indices.push_back(getQuery(row));
    heads.push_back(getHead(row));
  }
}

Expr QueryRows::getQuery(Expr row) const {
  Type i64 = block.first.getType();
  if (!packedHeads)
    return block.first + row.to(i64);
  return packedHeads->divide(block.first.to(block.count.getType()) + row)
      .first.toUnsigned(i64);
}

Expr QueryRows::getHead(Expr row) const {
  if (!packedHeads)
    return block.head;
  Expr member =
      packedHeads->divide(block.first.to(block.count.getType()) + row).second;
  return firstHead + member.toUnsigned(firstHead.getType());
}

Matrix QueryRows::of(const DeviceTensor &tensor) const {
  if (!packedHeads)
    return block.of(tensor);
  Expr zero = firstHead.like(0);
  RowPlace first = block.getMap().find(zero);
  Matrix matrix = tensor.getMatrix(first.entry, zero).dropRows(first.row);
  if (block.piece && Value(tensor.stackStride))
    matrix.start = matrix.start +
                   block.piece->toUnsigned(zero.getType()) * tensor.stackStride;
  matrix.locateRow = [rows = *this, strides = tensor.strides](Expr index) {
    Expr row = index.to(rows.block.count.getType());
    return rows.getHead(row) * strides[kHeadDim] +
           rows.getQuery(row) * strides[kRowDim];
  };
  return matrix;
}

RowRange QueryRows::find(Expr begin, Expr end) const {
  Type i32 = block.count.getType();
  auto toRow = [&](Expr query) {
    return (packedHeads ? query.to(i32) * packedHeads->value : query.to(i32)) -
           block.first.to(i32);
  };
  return {toRow(begin), min(toRow(end), block.count)};
}

KeyRange::KeyRange(Launch &launch, const Geometry &geometry, QueryRows given,
                   Order order)
    : workgroup(launch.getWorkgroup()), geometry(geometry),
      rows(std::move(given)), order(order),
      tileSize(workgroup.getTiling().columns),
      keyHead(geometry.getKeyHead(rows.firstHead)),
      sequence(geometry.sequences.get(rows.block.batch)) {
  const RowBlock &block = rows.block;
  Type i32 = block.count.getType();
  workgroup.limitRows(block.count);
  // Packed rows leave no register to spare for a copy.
  if (!rows.packedHeads)
    keyHead = workgroup.toUniform(keyHead).toUnsigned(keyHead.getType());
  keyCount = sequence.keys.rows.count.to(i32);
  Mask<Expr> mask = geometry.getMask(sequence);
  if (geometry.attention.variant.has(Clause::Pages) && mask.hasKeyBegin() &&
      !geometry.gathered)
    firstSeen = workgroup.toUniform(sequence.keys.rows.countBelow(
        geometry.sequences.findFirstSeen(sequence)));
  begin = workgroup.getInteger(0);
  Expr first = rows.getQuery(begin), last = rows.getQuery(block.count - 1);
  if (geometry.gathered) {
    gathered = geometry.gathered->get(workgroup, geometry, block, first,
                                      rows.firstHead, keyHead);
    end = gathered->countTiles();
    maskedEnd = gathered->countMaskedTiles();
  } else if (geometry.lists) {
    list = geometry.lists->get(workgroup, block.batch, rows.heads.front(),
                               keyHead, first);
    end = list->count;
    maskedEnd = list->maskedCount;
  } else {
    tiles = toUniform(workgroup, mask.getKeyTiles(first, last, tileSize));
    if (geometry.attention.hasCondition())
      tiles.fullEnd = tiles.fullBegin;
    end = tiles.end - tiles.begin;
    maskedEnd = end - (tiles.fullEnd - tiles.fullBegin);
  }
  for (Expr query : rows.indices) {
    if (mask.hasKeyBegin())
      allowed.begin.push_back(mask.getKeyBegin(query).to(i32));
    allowed.end.push_back(mask.getKeyEnd(query).to(i32));
  }
  if (block.piece)
    narrowTo(*block.piece, launch.getPieceCount());
}

void KeyRange::beginTile(KeyTile tile) {
  Type i64 = keyHead.getType();
  Expr count = min(countKeysFrom(tile.first), tileSize);
  auto findRows = [&] {
    if (gathered || !geometry.attention.mask ||
        isZeroInteger(Value(tile.needsMask)))
      return RowRange::upTo(rows.block.count);
    Mask<Expr> mask = geometry.getMask(sequence);
    return rows.find(mask.getQueryBegin(tile.first.to(i64)),
                     mask.getQueryEnd((tile.first + count - 1).to(i64)));
  };
  auto locate = [&](const DeviceArray &pairs) {
    return rows.of({pairs.start + tile.first, pairs.strides, tileSize});
  };
  pairTiles.fetch(workgroup, geometry, findRows, locate, rows.block.count,
                  count);
}

KeyTile KeyRange::getTile(Expr step) const {
  Expr first = getFirstKey(step);
  if (list || gathered || order == Order::MaskedFirst || allowed.begin.empty())
    return {first, step < maskedEnd};
  Expr tile = tiles.end - 1 - step;
  return {first, (tile < tiles.fullBegin) | (tiles.fullEnd <= tile)};
}

std::pair<Expr, Expr> KeyRange::getStepsOf(Expr first, int64_t count) const {
  assert(order == Order::Downward && "other steps are not consecutive");
  Expr low = begin, high = end, rowCount = rows.block.count;
  if (!list && geometry.attention.mask) {
    Expr last = min(first + count, rowCount) - 1;
    KeyTiles<Expr> own = geometry.getMask(sequence).getKeyTiles(
        rows.getQuery(min(first, last)), rows.getQuery(last), tileSize);
    auto toStep = [&](Expr tile) {
      return min(max(tiles.end - tile.to(first.getType()), begin), end);
    };
    low = toStep(own.end);
    high = toStep(own.begin);
  }
  low = select((first < rowCount) & (low < high), low, end);
  return {workgroup.toUniform(low), workgroup.toUniform(max(low, high))};
}

Expr KeyRange::getFirstKey(Expr step) const {
  if (list || gathered)
    return (list ? list->get(step) : step) * tileSize;
  // Downward from the end, but with the masked tiles at the other end moved up.
  Expr tile = tiles.end - 1 - step;
  if (order == Order::MaskedFirst && !allowed.begin.empty()) {
    // Without a full tile the order stays, so that one that overhangs is first.
    Expr early = select(tiles.fullBegin < tiles.fullEnd,
                        tiles.fullBegin - tiles.begin, step.like(0)),
         late = tiles.end - tiles.fullEnd;
    tile = select(
        step < late, tile,
        select(step < late + early, tiles.begin + step - late, tile + early));
  }
  if (order == Order::MaskedFirst && workgroup.prefetchesUpward()) {
    Expr rising = step - (tiles.end - tiles.begin) + tiles.fullEnd;
    tile = select(step < maskedEnd, tile, rising);
  }
  return tile * tileSize;
}

std::optional<RowChoice> KeyRange::findPaddedQueries() const {
  if (!gathered)
    return geometry.findPaddedQueries(rows.block.batch, rows.block.first);
  return geometry.findPadded(/*ofKeys=*/false, rows.block.batch,
                             workgroup.getBoolean(true),
                             [this](Expr row) { return rows.getQuery(row); });
}

std::optional<RowChoice> KeyRange::findPaddedKeys(KeyTile tile) const {
  if (gathered)
    return geometry.findPadded(
        /*ofKeys=*/true, rows.block.batch, tile.needsMask,
        [=, this](Expr row) { return gathered->locate(tile.first + row); });
  if (!Value(firstSeen))
    return geometry.findPaddedKeys(rows.block.batch, tile.first,
                                   tile.needsMask);
  Expr unseen = firstSeen - tile.first;
  return RowChoice{0 < unseen, [=](Expr row) { return row < unseen; }};
}

void KeyRange::narrowTo(Expr piece, Expr pieces) {
  Expr steps = end - begin, least = steps / pieces, longer = steps % pieces;
  auto getStart = [&, origin = begin](Expr index) {
    return origin + index * least + min(index, longer);
  };
  begin = workgroup.toUniform(getStart(piece));
  end = workgroup.toUniform(getStart(piece + 1));
  maskedEnd = min(max(maskedEnd, begin), end);
}

Expr KeyRange::countScores() const {
  Type i64 = keyHead.getType();
  Expr stored = sequence.keys.stored.to(keyCount.getType());
  Expr overhang = gathered ? stored.like(0)
                           : max(tileSize - (stored - getFirstKey(begin)), 0);
  Expr keys = max((end - begin) * tileSize - overhang, 0);
  return rows.block.count.to(i64) * keys.to(i64);
}
