//===- SegmentRanges.cpp - What is known of the ids in a tile -------------===//

#include "SegmentRanges.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// Of a `SegmentRange`, in order.
constexpr int64_t kWords = 3;
constexpr int64_t kFanOut = 1 << TileSpan::kLevelBits;

Expr TileSpan::countLevels(Expr tiles) {
  Expr levels = tiles.like(1);
  for (int64_t size = kFanOut; size < INT32_MAX; size *= kFanOut)
    levels = select(size < tiles, levels + 1, levels);
  return levels;
}

SegmentRange SegmentRange::read(const DeviceArray &ranges, Expr batch,
                                TileSpan span, std::optional<Expr> condition) {
  auto readWord = [&](int64_t word) {
    return ranges.read({batch, span.level, span.index, batch.like(word)},
                       condition);
  };
  return {readWord(0), readWord(1), readWord(2)};
}

/// Writes the ranges of a `level`. Each joins `size` of the `count` parts that
/// `readPart` gives by batch entry and index. The numbers are host values.
static void emitLevel(Launch &launch, const DeviceArray &ranges, Expr batches,
                      Expr level, Expr count, int64_t size,
                      function_ref<SegmentRange(Expr, Expr)> readPart) {
  Expr ownLevel = launch.passScalar(level), parts = launch.passScalar(count);
  launch.coverRows(batches, divideUp(count, size), count.like(1),
                   Launch::Order::FirstRowsFirst);
  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock span = launch.getRowBlock();

  Expr most = workgroup.getInteger(INT32_MAX), first = span.head * size;
  SmallVector<Expr> words{most, most, most.like(INT32_MIN)};
  workgroup.shareLoop(first, min(first + size, parts), {&words},
                      [&](Expr index) {
                        SegmentRange part = readPart(span.batch, index);
                        words = {min(words[0], part.lowest),
                                 min(words[1], part.lowestOfDocuments),
                                 max(words[2], part.highest)};
                      });
  for (auto [index, word] : llvm::enumerate(words))
    word = workgroup.foldAllThreads(
        word, [isHighest = index == kWords - 1](Expr a, Expr b) {
          return isHighest ? max(a, b) : min(a, b);
        });
  when(equal(workgroup.getThreadIndex(), 0), [&] {
    for (auto [index, word] : llvm::enumerate(words))
      ranges.at({span.batch, ownLevel, span.head, first.like(index)})
          .store(word);
  });
}

Value attn::findSegmentRanges(KernelModule &kernels, ImplicitLocOpBuilder &host,
                              Value segments, int64_t tileSize, Expr levels) {
  Expr batches = getSize(host, segments, 0),
       length = getSize(host, segments, 1);
  Expr tiles = divideUp(length, tileSize);
  auto type = MemRefType::get({ShapedType::kDynamic, ShapedType::kDynamic,
                               ShapedType::kDynamic, kWords},
                              host.getI32Type(), AffineMap(),
                              rt::getDeviceMemorySpace(host.getContext()));
  Value buffer = memref::AllocOp::create(
      host, type, SmallVector<Value>{batches, levels, tiles});
  KernelShape shape =
      KernelShape::withoutProducts(KernelKind::Scan, host.getF32Type());

  Launch ofTiles(kernels, host, shape);
  DeviceArray ids = ofTiles.passArray(segments, ATTN_RT_READ);
  emitLevel(ofTiles, ofTiles.passArray(buffer, ATTN_RT_WRITE), batches,
            levels.like(0), length, tileSize, [&](Expr batch, Expr index) {
              Expr id = ids.read({batch, index});
              return SegmentRange{id, select(id < 0, id.like(INT32_MAX), id),
                                  id};
            });
  ofTiles.finish("attention_segment_ranges");
  if (isOneInteger(Value(levels)))
    return buffer;

  loop(levels.like(0), levels - 1, [&](Expr below) {
    Launch ofSpans(kernels, host, shape);
    DeviceArray ranges =
        ofSpans.passArray(buffer, ATTN_RT_READ | ATTN_RT_WRITE);
    Expr level = ofSpans.passScalar(below);
    emitLevel(ofSpans, ranges, batches, below + 1,
              divideUp(tiles, 1 << (below * TileSpan::kLevelBits)), kFanOut,
              [&](Expr batch, Expr index) {
                return SegmentRange::read(ranges, batch, {level, index});
              });
    ofSpans.finish("attention_segment_spans");
  });
  return buffer;
}
