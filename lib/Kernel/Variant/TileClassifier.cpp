//===- TileClassifier.cpp - Whether segments and where empty a tile -------===//

#include "TileClassifier.h"

#include "Intervals.h"

using namespace mlir;
using namespace mlir::attn;

/// What is known of the ids in a tile.
constexpr int64_t kLowest = 0, kLowestOfDocuments = 1, kHighest = 2,
                  kRangeWords = 3;

static DeviceArray passSegmentRanges(Launch &user, Value segments,
                                     int64_t tileSize) {
  ImplicitLocOpBuilder &host = user.getHost();
  Expr batches = getSize(host, segments, 0),
       length = getSize(host, segments, 1);
  Expr tiles = divideUp(length, tileSize);
  Value buffer = user.allocateWords({batches, tiles, tiles.like(kRangeWords)});

  Launch launch = user.createHelper(KernelKind::Scan);
  DeviceArray ids = launch.passArray(segments, ATTN_RT_READ);
  DeviceArray ranges = launch.passArray(buffer, ATTN_RT_WRITE);
  Expr count = launch.passScalar(length);
  launch.coverRows(batches, tiles, tiles.like(1),
                   Launch::Order::FirstRowsFirst);
  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock tile = launch.getRowBlock();

  Expr most = workgroup.getInteger(INT32_MAX), first = tile.head * tileSize;
  SmallVector<Expr> words{most, most, most.like(INT32_MIN)};
  workgroup.shareLoop(
      first, min(first + tileSize, count), {&words}, [&](Expr index) {
        Expr id = ids.read({tile.batch, index});
        words = {min(words[kLowest], id),
                 min(words[kLowestOfDocuments], select(id < 0, most, id)),
                 max(words[kHighest], id)};
      });
  for (auto [index, word] : llvm::enumerate(words))
    word = workgroup.foldAllThreads(
        word, [isHighest = index == kHighest](Expr a, Expr b) {
          return isHighest ? max(a, b) : min(a, b);
        });
  when(equal(workgroup.getThreadIndex(), 0), [&] {
    for (auto [index, word] : llvm::enumerate(words))
      ranges.at({tile.batch, tile.head, first.like(index)}).store(word);
  });
  launch.finish("attention_segment_ranges");
  return user.passArray(buffer, ATTN_RT_READ);
}

TileClassifier::TileClassifier(Launch &launch, const LocalAttention &attention,
                               TileSizes sizes)
    : workgroup(launch.getWorkgroup()), sizes(sizes) {
  const Clauses &clauses = attention.variant.clauses;
  if (Value queries = clauses.get(Clause::QuerySegments)) {
    queryRanges = passSegmentRanges(launch, queries, sizes.queries);
    keyRanges =
        passSegmentRanges(launch, clauses.get(Clause::KeySegments), sizes.keys);
  }
}

TileClassifier::Verdict TileClassifier::classifySegments(Expr batch,
                                                         Expr queryTile,
                                                         Expr keyTile) const {
  if (!queryRanges)
    return {workgroup.getBoolean(true), workgroup.getBoolean(true)};
  auto read = [&](int64_t word, Combiner combine) {
    Expr index = batch.like(word);
    return combine(queryRanges->read({batch, queryTile, index}),
                   keyRanges->read({batch, keyTile, index}));
  };
  auto smaller = [](Expr a, Expr b) { return min(a, b); };
  auto larger = [](Expr a, Expr b) { return max(a, b); };
  return {read(kLowestOfDocuments, larger) <= read(kHighest, smaller),
          equal(read(kLowest, smaller), read(kHighest, larger))};
}

static Interval getSpan(const Positions<Expr> &set, Expr tile, int64_t size) {
  return {set.getPosition(tile * size),
          set.getPosition(min(tile * size + size, set.count) - 1)};
}

TileClassifier::Verdict TileClassifier::classify(const Geometry &geometry,
                                                 Expr batch, Expr firstHead,
                                                 Expr endHead, Expr queryTile,
                                                 Expr keyTile) const {
  Verdict segments = classifySegments(batch, queryTile, keyTile);
  Block *where = geometry.attention.variant.where;
  if (!where)
    return segments;

  Interval queries = getSpan(geometry.queries, queryTile, sizes.queries);
  Interval keys = getSpan(geometry.keys, keyTile, sizes.keys);
  SmallVector<Expr> lowest{batch.like(1)}, highest{batch.like(0)};
  loop(firstHead, endHead, {&lowest, &highest}, [&](Expr head) {
    Interval result = evaluateOnIntervals(
        Inliner(workgroup, geometry.operands.captures), *where,
        geometry.operands.batches.getPosition(batch),
        geometry.heads.getPosition(head), queries, keys);
    lowest = {min(lowest.front(), result.low)};
    highest = {max(highest.front(), result.high)};
  });
  return {segments.mayAllowSome & equal(highest.front(), 1),
          segments.allowsAll & equal(lowest.front(), 1)};
}
