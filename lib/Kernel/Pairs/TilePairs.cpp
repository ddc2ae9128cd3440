//===- TilePairs.cpp - What a variant does to each pair of a tile ---------===//

#include "TilePairs.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::attn;

/// These take the i32 index of a query or a key of `sequence`.
static Expr clamp(const Sequence &sequence, Expr index, bool isKey) {
  return min(index,
             sequence.get(isKey).stored.to(index.getBuilder().getI32Type()) -
                 1);
}

static Expr getPosition(const Geometry &geometry, const Sequence &sequence,
                        Expr index, bool isKey) {
  const Sequence::Side &side = sequence.get(isKey);
  Type i32 = index.getBuilder().getI32Type();
  if (side.origin)
    index = index + side.origin->to(i32);
  Expr position = isKey
                      ? geometry.operands.keys->get(geometry.keys, index)
                      : geometry.operands.queries->get(geometry.queries, index);
  return side.start ? position - side.start->to(i32) : position;
}

/// The ids of padding differ between queries and keys, so that none are equal.
static Expr getSegment(Workgroup &workgroup, const Geometry &geometry,
                       const Sequence &sequence, Expr index, bool isKey) {
  const VariantOperands &operands = geometry.operands;
  // The address is then found here, and takes no register between masked tiles.
  Expr batch = workgroup.toUniform(sequence.index);
  Expr id = (isKey ? operands.keySegments : operands.querySegments)
                ->read({batch, clamp(sequence, index, isKey)});
  return select(id < 0, id.like(isKey ? -1 : -2), id);
}

/// The local index of a column of the tile. Both are i32s.
static Expr locate(const TilePlace &place, Expr column) {
  Expr index = place.firstColumn + column;
  return place.gathered ? place.gathered->locate(index) : index;
}

TilePairs::TilePairs(Workgroup &workgroup, const Geometry &geometry,
                     TilePlace given, ElementReader bias, ElementReader allow)
    : workgroup(workgroup), geometry(geometry),
      variant(geometry.attention.variant), operands(geometry.operands),
      place(std::move(given)), bias(std::move(bias)), allow(std::move(allow)) {
  if (place.gathered)
    prepareGathered();
  prepareCondition();
  if (!geometry.attention.needsPositions())
    return;
  globalBatch = geometry.attention.isRagged()
                    ? place.sequence.index
                    : operands.batches.getPosition(place.sequence.index);
  for (auto [head, row] : llvm::zip_equal(place.heads, place.rows)) {
    globalHeads.push_back(geometry.heads.getPosition(head));
    rowPositions.push_back(getPosition(geometry, place.sequence,
                                       row.to(place.firstColumn.getType()),
                                       place.rowsAreKeys));
  }
  if (variant.dropout != 0)
    prepareDropout();
}

void TilePairs::prepareGathered() {
  bool isAlwaysRead = variant.hasFreeScores();
  gatheredColumn = workgroup.shareColumns(
      isAlwaysRead ? workgroup.getBoolean(true) : place.needsMask,
      [place = place](Expr column) { return locate(place, column); });
  columnBits =
      workgroup.shareColumns(place.needsMask, [place = place](Expr column) {
        return place.gathered->readBits(place.firstColumn + column);
      });
  rowBits = llvm::map_to_vector(place.rows, place.gathered->getBit);
}

void TilePairs::prepareCondition() {
  Type i32 = place.firstColumn.getType();
  if (operands.maskBits) {
    Rows rows = llvm::map_to_vector(place.rows, [&](Expr row) {
      return clamp(place.sequence, row.to(i32), place.rowsAreKeys);
    });
    maskBit = operands.maskBits->read(place.needsMask, place.sequence.index,
                                      place.heads, rows, place.firstColumn);
  }
  if (!operands.querySegments)
    return;
  rowSegments.assign(place.rows.size(),
                     getUndefined(place.rows.front().to(i32)));
  when(place.needsMask, {&rowSegments}, [&] {
    for (auto [id, row] : llvm::zip_equal(rowSegments, place.rows))
      id = broadcastLike(getSegment(workgroup, geometry, place.sequence,
                                    row.to(i32), place.rowsAreKeys),
                         id);
  });
  columnSegment = workgroup.shareColumns(
      place.needsMask, [&workgroup = workgroup, &geometry = geometry,
                        place = place](Expr column) {
        return getSegment(workgroup, geometry, place.sequence,
                          locate(place, column), !place.rowsAreKeys);
      });
}

void TilePairs::prepareDropout() {
  for (auto [head, position] : llvm::zip_equal(globalHeads, rowPositions)) {
    dropout.emplace(variant.dropout, operands.seed->read({}), globalBatch,
                    head);
    rowWords.push_back(place.rowsAreKeys ? dropout->getKeyWord(position)
                                         : dropout->getQueryWord(position));
  }
  // Any slot's pattern serves: if the columns are queries, there is one head.
  columnWord = workgroup.shareColumns(
      workgroup.getBoolean(true),
      [&geometry = geometry, place = place, pattern = *dropout](Expr column) {
        Expr position = getPosition(geometry, place.sequence,
                                    locate(place, column), !place.rowsAreKeys);
        return place.rowsAreKeys ? pattern.getQueryWord(position)
                                 : pattern.getKeyWord(position);
      });
}

Inliner::Position TilePairs::getRowPosition(unsigned slot) const {
  Type i64 = globalBatch.getType();
  std::optional<int64_t> stride = workgroup.getSlotStride();
  if (stride && place.hasPlainRows &&
      (place.rowsAreKeys ? operands.keys : operands.queries)->areConsecutive())
    return {rowPositions.front().toUnsigned(i64), slot * *stride};
  return {rowPositions[slot].toUnsigned(i64), 0};
}

Inliner::Position TilePairs::getColumnPosition(Element at) const {
  bool isKey = !place.rowsAreKeys;
  int64_t offset = 0;
  if (!place.gathered &&
      (isKey ? operands.keys : operands.queries)->areConsecutive())
    std::swap(offset, at.columnOffset);
  return {getPosition(geometry, place.sequence, getColumn(at), isKey)
              .toUnsigned(globalBatch.getType()),
          offset};
}

Expr TilePairs::read(const DeviceArray &pairs, Element at) const {
  auto [query, key] = orient(
      place.rows[at.slot].to(place.firstColumn.getType()), getColumn(at));
  const Sequence &sequence = place.sequence;
  auto [entry, row] =
      sequence.mapQueries().find(clamp(sequence, query, /*isKey=*/false));
  key = clamp(sequence, key, /*isKey=*/true);
  if (variant.has(Clause::Pages))
    key = getPosition(geometry, sequence, key, /*isKey=*/true);
  return pairs.readNearby({entry, place.heads[at.slot], row, key});
}

SmallVector<Expr> TilePairs::callRegion(Block &body,
                                        SmallVector<Expr> arguments,
                                        Element at) const {
  bool isScore = !arguments.empty();
  Inliner::Position query = getRowPosition(at.slot),
                    key = getColumnPosition(at);
  if (place.rowsAreKeys)
    std::swap(query, key);
  arguments.append({globalBatch, globalHeads[at.slot]});
  return Inliner(workgroup, operands.captures, /*fusesMultiplyAdd=*/isScore)
      .inlineBody(body, arguments, query, key);
}

TilePairs::Score TilePairs::getScore(Expr product, Element at, bool wantsSlope,
                                     bool takesOffset) const {
  const LocalAttention &attention = geometry.attention;
  Expr value = product, slope = wantsSlope ? product.like(1) : Expr();
  Expr factor = operands.scale;
  if (variant.softcap) {
    auto [rest, constant] =
        workgroup.tanhOfScore(product, factor, *variant.softcap);
    if (takesOffset && !attention.hasFreeScores())
      return {rest, slope, constant};
    value = constant == 0 ? rest : rest + constant;
    factor = factor.like(*variant.softcap);
    if (wantsSlope)
      slope = multiplyAdd(value * -1, value, slope);
  }
  if (variant.score) {
    bool hasSlope = wantsSlope && attention.scoreWithSlope;
    // The scale may fuse with an addition in the region.
    Expr scaled = value.apply<arith::MulFOp>(
        Value(broadcastLike(factor, value)), arith::FastMathFlags::contract);
    SmallVector<Expr> results = callRegion(
        hasSlope ? attention.scoreWithSlope->front() : *variant.score, {scaled},
        at);
    // A region need not depend on the row.
    value = broadcastLike(results.front(), product);
    factor = factor.like(1);
    if (hasSlope)
      slope = slope * results.back();
  }
  if (variant.has(Clause::Bias)) {
    Expr term = bias ? bias(at) : read(*operands.bias, at);
    value = multiplyAdd(value, broadcastLike(factor, value),
                        term.to(workgroup.getScoreType()));
  } else if (operands.allow) {
    value = value * factor;
  }
  if (operands.allow)
    value = select(allow ? allow(at) : read(*operands.allow, at), value,
                   value.like(kMinusInfinity));
  return {value, slope};
}

SmallVector<Expr> TilePairs::getReads(Block &reads, Expr product,
                                      Element at) const {
  Expr score = product * operands.scale;
  if (variant.softcap) {
    auto [rest, constant] =
        workgroup.tanhOfScore(product, operands.scale, *variant.softcap);
    score = (rest + constant) * *variant.softcap;
  }
  return callRegion(reads, {score}, at);
}

ElementReader TilePairs::getCondition() const {
  if (!geometry.attention.hasCondition() && !place.gathered)
    return nullptr;
  return [this](Element at) {
    Expr isAllowed = maskBit ? maskBit(at) : workgroup.getBoolean(true);
    if (columnBits)
      isAllowed = equal(rowBits[at.slot] & columnBits(at), 0) ^ 1;
    if (columnSegment)
      isAllowed = isAllowed & equal(rowSegments[at.slot], columnSegment(at));
    return variant.where
               ? callRegion(*variant.where, {}, at).front() & isAllowed
               : isAllowed;
  };
}

Expr TilePairs::drop(Expr value, Element at) const {
  if (!dropout)
    return value;
  auto [query, key] = orient(rowWords[at.slot], columnWord(at));
  return select(dropout->keeps(query, key), value, value.like(0));
}
