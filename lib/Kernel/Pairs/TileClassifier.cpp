//===- TileClassifier.cpp - Whether segments and where empty a tile -------===//

#include "TileClassifier.h"

#include "Intervals.h"

using namespace mlir;
using namespace mlir::attn;

static TileVerdict classifySegments(Workgroup &workgroup,
                                    const VariantOperands &operands, Expr batch,
                                    TileSpan queries, TileSpan keys) {
  if (!operands.queryRanges)
    return {workgroup.getBoolean(true), workgroup.getBoolean(true)};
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

TileVerdict attn::classifyTiles(Workgroup &workgroup, const Geometry &geometry,
                                Expr batch, Expr firstHead, Expr endHead,
                                TileSpan queries, TileSpan keys) {
  const LocalAttention &attention = geometry.attention;
  TileVerdict segments =
      classifySegments(workgroup, geometry.operands, batch, queries, keys);
  Block *where = attention.variant.where;
  if (!where)
    return segments;

  Interval i =
      getInterval(geometry.queries, queries, attention.wave->queries.tileSize);
  Interval j = getInterval(geometry.keys, keys, attention.wave->keys.tileSize);
  SmallVector<Expr> lowest{batch.like(1)}, highest{batch.like(0)};
  loop(firstHead, endHead, {&lowest, &highest}, [&](Expr head) {
    Interval result = evaluateOnIntervals(
        Inliner(workgroup, geometry.operands.captures), *where,
        geometry.operands.batches.getPosition(batch),
        geometry.heads.getPosition(head), i, j);
    lowest = {min(lowest.front(), result.low)};
    highest = {max(highest.front(), result.high)};
  });
  return {segments.mayAllowSome & equal(highest.front(), 1),
          segments.allowsAll & equal(lowest.front(), 1)};
}
