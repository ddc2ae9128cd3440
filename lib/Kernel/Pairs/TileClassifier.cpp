//===- TileClassifier.cpp - What the data leaves of a tile ----------------===//

#include "TileClassifier.h"

#include "Intervals.h"

using namespace mlir;
using namespace mlir::attn;

static TileVerdict classifySegments(const VariantOperands &operands, Expr batch,
                                    TileSpan queries, TileSpan keys) {
  SegmentRange a = SegmentRange::read(*operands.queryRanges, batch, queries),
               b = SegmentRange::read(*operands.keyRanges, batch, keys);
  return {max(a.lowestOfDocuments, b.lowestOfDocuments) <=
              min(a.highest, b.highest),
          equal(min(a.lowest, b.lowest), max(a.highest, b.highest))};
}

static Interval getInterval(const Positions<Expr> &set, TileSpan span,
                            int64_t tileSize) {
  Expr size = tileSize << (span.level * TileSpan::kLevelBits),
       first = span.index * size;
  return {set.getPosition(first),
          set.getPosition(min(first + size, set.count) - 1)};
}

static TileVerdict classifyRegion(Workgroup &workgroup,
                                  const Geometry &geometry, Expr batch,
                                  Expr firstHead, Expr endHead,
                                  TileSpan queries, TileSpan keys) {
  const LocalAttention &attention = geometry.attention;
  Interval i =
      getInterval(geometry.queries, queries, attention.wave->queries.tileSize);
  Interval j = getInterval(geometry.keys, keys, attention.wave->keys.tileSize);
  SmallVector<Expr> lowest{batch.like(1)}, highest{batch.like(0)};
  loop(firstHead, endHead, {&lowest, &highest}, [&](Expr head) {
    Interval result = evaluateOnIntervals(
        Inliner(workgroup, geometry.operands.captures),
        *attention.variant.where, geometry.operands.batches.getPosition(batch),
        geometry.heads.getPosition(head), i, j);
    lowest = {min(lowest.front(), result.low)};
    highest = {max(highest.front(), result.high)};
  });
  return {equal(highest.front(), 1), equal(lowest.front(), 1)};
}

TileVerdict attn::classifyTiles(Workgroup &workgroup, const Geometry &geometry,
                                Expr batch, Expr firstHead, Expr endHead,
                                TileSpan queries, TileSpan keys) {
  const VariantOperands &operands = geometry.operands;
  TileVerdict all{workgroup.getBoolean(true), workgroup.getBoolean(true)};
  auto restrictTo = [&](TileVerdict one) {
    all = {all.mayAllowSome & one.mayAllowSome, all.allowsAll & one.allowsAll};
  };
  if (operands.queryRanges)
    restrictTo(classifySegments(operands, batch, queries, keys));
  if (geometry.attention.variant.where)
    restrictTo(classifyRegion(workgroup, geometry, batch, firstHead, endHead,
                              queries, keys));
  if (operands.maskBits) {
    bool rowsAreKeys = geometry.attention.wave->rowsAreKeys;
    restrictTo(operands.maskBits->classify(batch, firstHead, endHead,
                                           (rowsAreKeys ? keys : queries).index,
                                           rowsAreKeys ? queries : keys));
  }
  return all;
}
