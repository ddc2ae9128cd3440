//===- Storage.cpp - Offsets, pages and scales, in linalg -----------------===//
//
// The keys of a ragged batch lie along one dimension, and a pair needs to be in
// one sequence. Pages are first copied into that form, or into a dense batch.
//
//===----------------------------------------------------------------------===//

#include "Pairs.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Mask.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::attn;

Expr attn::readSize(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim) {
  return {builder, builder.createOrFold<tensor::DimOp>(tensor, dim)};
}

Expr attn::getLoopIndex(ImplicitLocOpBuilder &builder, int64_t loop) {
  return {builder, linalg::IndexOp::create(builder, loop)};
}

Table::Table(ImplicitLocOpBuilder &builder, Value tensor) {
  if (!tensor)
    return;
  auto type = cast<ShapedType>(tensor.getType());
  SmallVector<OpFoldResult> low(type.getRank(), builder.getIndexAttr(0)), high;
  for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
    high.push_back(builder.getIndexAttr(extent <= 0));
    extents.push_back(readSize(builder, tensor, dim));
  }
  padded = low == high ? tensor
                       : tensor::PadOp::create(
                             builder, Type(), tensor, low, high,
                             Expr::constant(builder, type.getElementType(), 0));
}

Expr Table::read(ImplicitLocOpBuilder &builder, ArrayRef<Expr> indices) const {
  SmallVector<Value> inside;
  for (auto [index, extent] : llvm::zip_equal(indices, extents))
    inside.push_back(clampTo(index, max(extent - 1, 0)));
  return {builder, tensor::ExtractOp::create(builder, padded, inside)};
}

Value attn::numberSequences(ImplicitLocOpBuilder &builder, Value offsets,
                            Value rows, Value length, Value positions) {
  enum : int64_t { Row, Offset };
  Table all(builder, offsets);
  Value none = createFilled(
      builder,
      tensor::EmptyOp::create(
          builder,
          tensor::getMixedSize(builder, builder.getLoc(), rows, kRowDim),
          builder.getI32Type()),
      -1);
  return createGeneric(
      builder, {{offsets, {Offset}}}, {none, {Row}}, [&](ArrayRef<Expr> x) {
        Expr place = getLoopIndex(builder, Row),
             offset = x[0].to(place.getType());
        if (positions)
          place = {builder, PositionOp::create(builder, positions, place)};
        cf::AssertOp::create(
            builder,
            (max(all.read(builder, getLoopIndex(builder, Offset) - 1), 0) <=
             x[0]) &
                (offset <= Expr(builder, length)),
            kOffsetsOutside);
        return select(offset <= place, x[1] + 1, x[1]);
      });
}

void Pairs::prepareStorage() {
  const Clauses &clauses = variant.clauses;
  keyLengths = {builder, clauses.get(Clause::KeyLengths)};
  pages = {builder, clauses.get(Clause::Pages)};
  auto prepare = [&](Clause clause, Value rows, Value length, PairDim along) {
    Value offsets = clauses.get(clause);
    return offsets
               ? Ragged{{builder, offsets},
                        {builder,
                         numberSequences(builder, offsets, rows, length,
                                         sets.empty() ? nullptr : sets[along])}}
               : Ragged();
  };
  raggedQueries = prepare(Clause::QueryOffsets, q, queryLength, kPairQuery);
  raggedKeys = prepare(Clause::KeyOffsets, k, keyLength, kPairKey);
  if (pages)
    pageRows = readSize(builder, k, kRowDim);
  v = load(v, Clause::ValueHeadScales, Clause::ValueTokenScales);
  k = load(k, Clause::KeyHeadScales, Clause::KeyTokenScales);
}

Pairs::Place Pairs::locateIn(const Ragged &ragged, Expr sequence,
                             Expr position) {
  auto read = [&](Expr index) {
    return ragged.offsets.read(builder, index).to(position.getType());
  };
  // Before the first sequence and after the last, both reads are the same.
  Expr first = read(sequence);
  return {sequence, position - first, read(sequence + 1) - first};
}

Pairs::Place Pairs::locate(const Ragged &ragged, PairDim along, Value length) {
  Expr index = getLoopIndex(builder, along), position = getPosition(along);
  if (!ragged.offsets)
    return {getLoopIndex(builder, kPairBatch), position, {builder, length}};
  return locateIn(ragged,
                  ragged.numbers.read(builder, index).to(index.getType()),
                  position);
}

Pairs::Place Pairs::locateQuery() {
  return locate(raggedQueries, kPairQuery, queryLength);
}

Pairs::Place Pairs::locateKey() {
  Place place;
  if (pages) {
    Expr index = getLoopIndex(builder, kPairKey), rows = max(pageRows, 1),
         perSequence = max(pages.extents[1] * rows, 1), row = index % rows,
         size(builder, keyLength);
    if (!sets.empty())
      row = {builder, PositionOp::create(builder, sets[kPairKey], row)};
    place = {isRagged() ? index / perSequence
                        : getLoopIndex(builder, kPairBatch),
             index % perSequence / rows * size + row, pages.extents[1] * size};
  } else {
    place = locate(raggedKeys, kPairKey, keyLength);
  }
  if (keyLengths) {
    Expr given =
        keyLengths.read(builder, place.sequence).to(place.length.getType());
    Expr isReal =
        (0 <= place.sequence) & (place.sequence < keyLengths.extents[0]);
    cf::AssertOp::create(builder, (given <= place.length) | (isReal ^ 1),
                         variant.clauses.locatesSequences()
                             ? kSequenceTooLong
                             : kKeyLengthTooLarge);
    place.length = clampTo(given, place.length);
  }
  return place;
}

Expr Pairs::isPageInUse(const Place &key) {
  Expr queries =
      isRagged() ? locateIn(raggedQueries, key.sequence, key.position).length
                 : Expr(builder, queryLength);
  Band<Expr> band(mask, queries, key.length);
  Expr isUsed = (key.position < key.length) & (0 < queries);
  return band.hasBegin()
             ? isUsed & (band.getBegin(queries.like(0)) <= key.position)
             : isUsed;
}

Value Pairs::load(Value stored, Clause headClause, Clause tokenClause) {
  Table byHead(builder, variant.clauses.get(headClause)),
      byToken(builder, variant.clauses.get(tokenClause));
  if (!pages && !isEightBit(getElementTypeOrSelf(stored)))
    return stored;
  Table all(builder, stored);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, builder.getLoc(), stored);
  sizes[kBatchDim] =
      tensor::getMixedSize(builder, builder.getLoc(), q, kBatchDim);
  if (pages)
    sizes[kRowDim] =
        getAsOpFoldResult(pageRows * pages.extents[1] *
                          (isRagged() ? pages.extents[0] : pageRows.like(1)));
  // The loop of the queries runs along the features.
  return createGeneric(
      builder, {},
      {tensor::EmptyOp::create(builder, sizes, type),
       {kPairBatch, kPairHead, kPairKey, kPairQuery}},
      [&](ArrayRef<Expr>) {
        Place key = locateKey();
        Expr entry = getLoopIndex(builder, kPairBatch),
             head = getLoopIndex(builder, kPairHead),
             row = getLoopIndex(builder, kPairKey),
             isUsed = Expr::constant(builder, builder.getI1Type(), 1);
        if (pages) {
          isUsed = isPageInUse(key);
          entry =
              pages
                  .read(builder, {key.sequence,
                                  key.position / max({builder, keyLength}, 1)})
                  .to(row.getType());
          row = row % max(pageRows, 1);
          cf::AssertOp::create(
              builder, ((0 <= entry) & (entry < all.extents[0])) | (isUsed ^ 1),
              kPageOutside);
        }
        Expr value = all.read(builder, {entry, head, row,
                                        getLoopIndex(builder, kPairQuery)})
                         .to(type);
        if (byHead)
          value = value * byHead.read(builder, {key.sequence, head});
        if (byToken)
          value = value * byToken.read(builder, {entry, head, row});
        return select(isUsed, value, value.like(0));
      });
}
