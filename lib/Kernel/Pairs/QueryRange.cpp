//===- QueryRange.cpp - The query tiles that a block of keys visits -------===//

#include "QueryRange.h"

using namespace mlir;
using namespace mlir::attn;

QueryRange::QueryRange(Workgroup &workgroup, const Geometry &geometry,
                       RowBlock block, Order order)
    : workgroup(workgroup), geometry(geometry), block(block), order(order),
      sequence(geometry.sequences.get(block.batch)),
      pairs(geometry.getMask(sequence)), blockSize(workgroup.getTiling().rows),
      tileSize(workgroup.getTiling().columns) {
  Type i32 = block.count.getType();
  blockIndex = block.first.to(i32) / blockSize;
  queryCount = sequence.queries.rows.count.to(i32);

  workgroup.limitRows(block.count);
  keys = findKeys();
  for (Expr key : keys) {
    allowed.begin.push_back(pairs.getQueryBegin(key).to(i32));
    if (pairs.hasKeyBegin() || geometry.attention.hasFreeScores())
      allowed.end.push_back(pairs.getQueryEnd(key).to(i32));
  }
  if (geometry.lists) {
    list = geometry.lists->get(workgroup, block.batch, /*head=*/{}, block.head,
                               block.first);
    tiles = {workgroup.getInteger(0), list->maskedCount, list->count,
             list->count};
  } else if (geometry.gathered) {
    tiles = {queryCount, queryCount, queryCount, queryCount};
  } else {
    tiles = toUniform(
        workgroup, pairs.getQueryTiles(block.first, block.first + blockSize - 1,
                                       tileSize));
    // The same, but without a register.
    if (!pairs.hasKeyBegin())
      tiles.end = divideUp(queryCount, tileSize);
  }
  auto heads = geometry.getQueryHeads(block.head);
  firstHead = workgroup.toUniform(heads.first);
  endHead = workgroup.toUniform(heads.second);
  firstStep = order == Order::HeadByHead ? tiles.begin : tiles.end - 1;
  count = (endHead - firstHead) * (tiles.end - tiles.begin);
}

Rows QueryRange::findKeys() const {
  return llvm::map_to_vector(workgroup.getRowIndices(), [&](Expr row) {
    return block.first + row.to(block.first.getType());
  });
}

void QueryRange::narrowTo(Expr piece, Expr pieces) {
  assert(order == Order::HeadByHead && "blocks that take turns stay whole");
  Expr least = count / pieces, longer = count % pieces;
  Expr start = piece * least + min(piece, longer);
  Expr steps = max(tiles.end - tiles.begin, 1);
  firstHead = workgroup.toUniform(firstHead + start / steps);
  firstStep = workgroup.toUniform(tiles.begin + start % steps);
  count = workgroup.toUniform(select(piece < longer, least + 1, least));
}

void QueryRange::forEachPart(const Carried &carried,
                             function_ref<void()> visit) {
  if (!geometry.gathered)
    return visit();
  loop(firstHead, endHead, carried, [&](Expr head) {
    gathered = geometry.gathered->get(workgroup, geometry, block, block.first,
                                      head.toUnsigned(block.head.getType()),
                                      block.head);
    count = gathered->countTiles();
    firstStep = head.like(0);
    tiles = {firstStep, gathered->countMaskedTiles(), count, count};
    firstHead = head;
    visit();
  });
}

void QueryRange::withRows(QueryTile tile, Expr batch,
                          function_ref<void(const RowMap &)> use) const {
  RowMap stored = RowMap::getConsecutive(batch, sequence.queries.origin);
  if (!gathered)
    return use(stored);
  // Single queries are found one by one either way.
  branch(
      geometry.attention.gatherPlan->columnUnit == 1
          ? workgroup.getBoolean(true)
          : needsMask(tile),
      [&] { use(gathered->map(stored, /*needsMask=*/true)); },
      [&] { use(gathered->map(stored, /*needsMask=*/false)); });
}

std::optional<RowChoice> QueryRange::findPaddedKeys() const {
  if (!geometry.gathered)
    return geometry.findPaddedKeys(block.batch, block.first);
  return geometry.findPadded(
      /*ofKeys=*/true, block.batch, workgroup.getBoolean(true),
      [this](Expr row) { return block.first.to(row.getType()) + row; });
}

std::optional<RowChoice> QueryRange::findPaddedQueries(QueryTile tile) const {
  if (gathered)
    return geometry.findPadded(/*ofKeys=*/false, block.batch,
                               workgroup.getBoolean(true), [=, this](Expr row) {
                                 return gathered->locate(getFirstQuery(tile) +
                                                         row);
                               });
  return geometry.findPaddedQueries(
      block.batch, getFirstQuery(tile),
      list ? std::optional(tile.step < list->maskedCount) : std::nullopt);
}

QueryTile QueryRange::getNext(QueryTile tile) const {
  if (order == Order::HeadByHead) {
    Expr staysInHead = tile.step + 1 < tiles.end;
    return getTile(select(staysInHead, tile.head, tile.head + 1),
                   select(staysInHead, tile.step + 1, tiles.begin),
                   tile.left - 1);
  }
  Expr staysInTile = tile.head + 1 < endHead;
  return getTile(select(staysInTile, tile.head + 1, firstHead),
                 select(staysInTile, tile.step, tile.step - 1), tile.left - 1);
}

void QueryRange::forEach(Carried carried,
                         function_ref<void(QueryTile, QueryTile)> visit) const {
  SmallVector<Expr> position;
  auto moveTo = [&](QueryTile tile) {
    position = {tile.left, tile.head, tile.index};
    if (list)
      position.push_back(tile.step);
  };
  QueryTile first = getFirst();
  moveTo(first);
  carried.insert(carried.begin(), &position);
  when(exists(first), carried, [&] {
    repeat(firstHead.getBuilder(), carried, [&] {
      QueryTile tile{position[1], position[2], position.back(), position[0]},
          next = getNext(tile);
      moveTo(next);
      visit(tile, next);
      return exists(next);
    });
  });
}

Expr QueryRange::countKeys() const {
  if (!geometry.attention.hasSpareKeys())
    return block.count;
  Expr left = sequence.keys.rows.count - block.first;
  return clampTo(left.to(block.count.getType()), block.count);
}

void QueryRange::beginTile(QueryTile tile) {
  Type i32 = block.count.getType(), i64 = block.first.getType();
  Expr first = getFirstQuery(tile),
       count = min(countQueriesFrom(tile), tileSize);
  auto findRows = [&] {
    RowRange all = RowRange::upTo(countKeys());
    if (gathered)
      return all;
    return all &
           RowRange{(pairs.getKeyBegin(first.to(i64)) - block.first).to(i32),
                    (pairs.getKeyEnd((first + count - 1).to(i64)) - block.first)
                        .to(i32)};
  };
  auto locate = [&](const DeviceArray &array) {
    return Matrix{array.at({block.batch, tile.head, first, block.first}),
                  array.strides[kPairQuery], blockSize};
  };
  pairTiles.fetch(workgroup, geometry, findRows, locate, count, block.count);
}

Expr QueryRange::countEarlierVisits(QueryTile tile) const {
  if (list)
    return list->getTurn(tile.step);
  // All do, from the one with the first key that the tile's first query sees.
  Expr query = getFirstQuery(tile).to(blockIndex.getBuilder().getI64Type());
  return max(blockIndex -
                 pairs.getKeyBegin(query).to(blockIndex.getType()) / blockSize,
             0);
}

TilePairs QueryRange::getPairs(QueryTile tile, ElementReader bias) const {
  Rows heads(keys.size(), tile.head.to(block.batch.getType()));
  // Found afresh, the addresses of a mask take no registers between its tiles.
  return {workgroup,
          geometry,
          {sequence, heads, list ? findKeys() : keys, getFirstQuery(tile),
           /*rowsAreKeys=*/true,
           /*hasPlainRows=*/true, needsMask(tile),
           gathered ? &*gathered : nullptr},
          bias ? std::move(bias) : pairTiles.readBias(),
          pairTiles.readAllow()};
}

Expr QueryRange::needsMask(QueryTile tile) const {
  Expr isNeeded = tile.step < tiles.fullBegin;
  if (gathered)
    return isNeeded;
  if (pairs.hasKeyBegin())
    isNeeded = isNeeded | (tiles.fullEnd <= tile.step);
  if (geometry.attention.hasFreeScores())
    isNeeded = isNeeded | (countQueriesFrom(tile) < tileSize);
  if (geometry.attention.hasCondition() && !list)
    isNeeded = workgroup.getBoolean(true);
  return isNeeded;
}
