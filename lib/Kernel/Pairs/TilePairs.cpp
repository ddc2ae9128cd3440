//===- TilePairs.cpp - What a variant does to each pair of a tile ---------===//

#include "TilePairs.h"

using namespace mlir;
using namespace mlir::attn;

TilePairs::TilePairs(Workgroup &workgroup, const Geometry &geometry,
                     TilePlace given)
    : workgroup(workgroup), geometry(geometry),
      variant(geometry.attention.variant), operands(geometry.operands),
      place(std::move(given)) {
  Type i32 = place.firstColumn.getType();
  if (operands.querySegments)
    for (Expr row : place.rows)
      rowSegments.push_back(getSegment(row.to(i32), place.rowsAreKeys));
  if (!geometry.attention.needsPositions())
    return;
  globalBatch = operands.batches.getPosition(place.batch);
  for (auto [head, row] : llvm::zip_equal(place.heads, place.rows)) {
    globalHeads.push_back(geometry.heads.getPosition(head));
    rowPositions.push_back(getPosition(row.to(i32), place.rowsAreKeys));
    if (variant.dropout != 0)
      patterns.emplace_back(variant.dropout, operands.seed->read({}),
                            globalBatch, globalHeads.back());
  }
}

Expr TilePairs::clamp(Expr index, bool isKey) const {
  Expr count = (isKey ? geometry.keys : geometry.queries).count;
  return min(index, count.to(place.firstColumn.getType()) - 1);
}

Expr TilePairs::getPosition(Expr index, bool isKey) const {
  return isKey ? operands.keys->get(geometry.keys, index)
               : operands.queries->get(geometry.queries, index);
}

Expr TilePairs::getSegment(Expr index, bool isKey) const {
  return (isKey ? operands.keySegments : operands.querySegments)
      ->read({place.batch, clamp(index, isKey)});
}

TilePairs::Sides TilePairs::getPositions(Element at) const {
  return orient(rowPositions[at.slot],
                getPosition(getColumn(at), !place.rowsAreKeys));
}

Expr TilePairs::read(const DeviceArray &pairs, Element at) const {
  auto [query, key] = orient(
      place.rows[at.slot].to(place.firstColumn.getType()), getColumn(at));
  return pairs.read({place.batch, place.heads[at.slot],
                     clamp(query, /*isKey=*/false),
                     clamp(key, /*isKey=*/true)});
}

SmallVector<Expr> TilePairs::callRegion(Block &body,
                                        SmallVector<Expr> arguments,
                                        Element at) const {
  bool isScore = !arguments.empty();
  Type i64 = globalBatch.getType();
  auto [query, key] = getPositions(at);
  arguments.append({globalBatch, globalHeads[at.slot], query.toUnsigned(i64),
                    key.toUnsigned(i64)});
  return Inliner(workgroup, operands.captures, /*fusesMultiplyAdd=*/isScore)
      .inlineBody(body, arguments);
}

TilePairs::Score TilePairs::getScore(Expr product, Element at,
                                     bool wantsSlope) const {
  const LocalAttention &attention = geometry.attention;
  Expr value = product, slope = wantsSlope ? product.like(1) : Expr();
  double factor = attention.scale;
  if (variant.softcap) {
    value = workgroup.tanhOfScore(product * (factor / *variant.softcap));
    factor = *variant.softcap;
    if (wantsSlope)
      slope = multiplyAdd(value * -1, value, slope);
  }
  if (variant.score) {
    bool hasSlope = wantsSlope && attention.scoreWithSlope;
    SmallVector<Expr> results = callRegion(
        hasSlope ? attention.scoreWithSlope->front() : *variant.score,
        {value * factor}, at);
    // A region need not depend on the row.
    value = broadcastLike(results.front(), product);
    factor = 1;
    if (hasSlope)
      slope = slope * results.back();
  }
  if (operands.bias)
    value = multiplyAdd(value, value.like(factor),
                        read(*operands.bias, at).to(workgroup.getScoreType()));
  else if (operands.allow)
    value = value * factor;
  if (operands.allow)
    value =
        select(read(*operands.allow, at), value, value.like(kMinusInfinity));
  return {value, slope};
}

std::function<Expr(Element)> TilePairs::getCondition() const {
  if (!geometry.attention.isSparse())
    return nullptr;
  return [this](Element at) {
    Expr isAllowed = workgroup.getBoolean(true);
    if (operands.querySegments) {
      Expr id = rowSegments[at.slot];
      isAllowed =
          (0 <= id) & equal(id, getSegment(getColumn(at), !place.rowsAreKeys));
    }
    return variant.where
               ? callRegion(*variant.where, {}, at).front() & isAllowed
               : isAllowed;
  };
}

Expr TilePairs::drop(Expr value, Element at) const {
  if (patterns.empty())
    return value;
  auto [query, key] = getPositions(at);
  return select(patterns[at.slot].keeps(query, key), value, value.like(0));
}
