//===- Merge.cpp - Storing and joining partial softmaxes ------------------===//

#include "Merge.h"

#include "Attention.h"

using namespace mlir;
using namespace mlir::attn;

/// The columns that one workgroup merges, unless it has to take all.
constexpr int64_t kMergedColumns = 32;
/// A GPU's warp would otherwise wait for each part's loads in turn.
constexpr int64_t kPartsInFlight = 4;

SoftmaxDestination::SoftmaxDestination(Launch &launch,
                                       const SoftmaxResults &results)
    : workgroup(launch.getWorkgroup()), accumulates(results.accumulates),
      hasFinalScores(results.hasFinalScores),
      out(launch.passOptional(results.out, ATTN_RT_WRITE)),
      lse(launch.passOptional(results.lse, ATTN_RT_WRITE)),
      partial(launch.passOptional(results.partial,
                                  (out ? 0 : ATTN_RT_WRITE) |
                                      (accumulates ? ATTN_RT_READ : 0))) {
  if (results.sinks)
    sinks = launch.passArray(results.sinks, ATTN_RT_READ);
}

void SoftmaxDestination::write(PartialSoftmax &softmax, RowBlock block,
                               Expr firstColumn) {
  if (partial) {
    if (hasFinalScores)
      softmax.applyFactor();
    if (accumulates)
      softmax.merge(block.of(*partial), firstColumn, block.count);
    if (!out)
      return softmax.store(block.of(*partial), firstColumn, block.count);
  }
  std::optional<Expr> sink;
  if (sinks)
    sink = sinks->read(block.head).to(workgroup.getScoreType());
  Rows logSumExp = softmax.finish(sink);
  when(equal(firstColumn, 0),
       [&] { workgroup.storeRows(logSumExp, block.of(*lse), block.count); });
  softmax.getAccumulator().store(
      block.of(*out).sliceColumns(firstColumn, softmax.getValueSize()),
      block.count);
}

namespace {
/// What the rows of a workgroup's tile stand for.
enum class Spread {
  /// Each merges all parts of its own query.
  Queries,
  /// They share out the parts of a single query, which takes fewer rounds of
  /// loads.
  Parts,
};

struct Merge {
  void emit(Spread spread) const;
  /// The first part's rows for `block`.
  Matrix locate(Launch &launch, const DeviceTensor &parts,
                RowBlock block) const;

  KernelModule &kernels;
  ImplicitLocOpBuilder &host;
  Value stack;
  Type valueType;
  Scale scale;
  const SoftmaxResults &results;
  std::optional<PackedHeads> packing;
  bool overlapsLoads;
};
} // namespace

Matrix Merge::locate(Launch &launch, const DeviceTensor &parts,
                     RowBlock block) const {
  if (!packing)
    return block.of(parts);
  LocalAttention plain = packing->attention;
  plain.variant = {};
  plain.scannedMask.reset();
  Geometry geometry(launch, plain);
  Expr packedHeads = launch.passScalar(packing->count);
  Expr keyHead = geometry.getKeyHead(block.head);
  Matrix first = parts.getMatrix(block.batch, keyHead)
                     .dropRows(block.first * packedHeads + block.head -
                               geometry.getQueryHeads(keyHead).first);
  first.rowStride = first.rowStride * packedHeads;
  return first;
}

void Merge::emit(Spread spread) const {
  int64_t valueSize = cast<ShapedType>(valueType).getDimSize(kFeatureDim);
  Launch launch(kernels, host,
                {KernelKind::Merge, getElementTypeOrSelf(valueType), valueSize,
                 valueSize, /*causal=*/false});
  Workgroup &workgroup = launch.getWorkgroup();
  DeviceTensor parts = launch.passTensor(stack, ATTN_RT_READ);
  SoftmaxDestination destination(launch, results);
  ScoreScale scoreScale = ScaleOperand(launch, scale).pass(launch);
  Expr partCount =
      launch.passScalar(getSize(host, stack, 0)).to(host.getI32Type());
  // Strips would race for the reference and the sum that they add to.
  int64_t width = results.accumulates ? valueSize : kMergedColumns;
  int64_t strips = divideUp(valueSize, width);
  int64_t partsAtOnce =
      spread == Spread::Parts ? workgroup.getTiling().rows : 1;
  auto [batches, heads, rows] =
      countRows(host, results.partial ? results.partial : results.out);
  launch.coverRows(batches, heads, rows * partsAtOnce,
                   Launch::Order::FirstRowsFirst);
  launch.cutIntoPieces(rows.like(strips));

  RowBlock block = launch.getRowBlock();
  Expr strip = *std::exchange(block.piece, std::nullopt);
  if (spread == Spread::Parts) {
    block.first = block.first / partsAtOnce;
    block.count = block.count.like(1);
  }
  Matrix first = locate(launch, parts, block);
  if (spread == Spread::Parts)
    first.rowStride = parts.stackStride;

  int64_t runLength = overlapsLoads ? kPartsInFlight : 1;
  auto mergeStrip = [&](int64_t columns) {
    PartialSoftmax softmax(workgroup, columns, scoreScale);
    // A run's loads all start together, so the last one repeats a part where
    // it has too few.
    auto mergeFrom = [&](Expr index) {
      Expr existing = min(index, partCount - 1);
      Matrix part = first;
      part.start = first.start +
                   existing.toUnsigned(host.getI64Type()) * parts.stackStride;
      if (spread == Spread::Parts)
        softmax.merge(part, strip * width, partCount - existing,
                      partCount - index);
      else if (runLength > 1)
        softmax.merge(part, strip * width, block.count,
                      select(index < partCount, block.count, index.like(0)));
      else
        softmax.merge(part, strip * width, block.count);
    };
    Carried carried;
    softmax.addTo(carried);
    loop(partCount.like(0), divideUp(partCount, runLength * partsAtOnce),
         carried, [&](Expr run) {
           for (int64_t index : llvm::seq(runLength))
             mergeFrom((run * runLength + index) * partsAtOnce);
         });
    if (spread == Spread::Parts)
      softmax.mergeRows();
    destination.write(softmax, block, strip * width);
  };
  int64_t rest = valueSize % width;
  Expr isWhole = rest == 0 || strips == 1 ? workgroup.getBoolean(rest == 0)
                                          : strip < strips - 1;
  branch(isWhole, [&] { mergeStrip(width); }, [&] { mergeStrip(rest); });
  launch.finish(spread == Spread::Parts ? "attention_merge_parts"
                                        : "attention_merge");
}

void attn::emitMerge(KernelModule &kernels, ImplicitLocOpBuilder &host,
                     Value stack, Type valueType, Scale scale,
                     const SoftmaxResults &results,
                     std::optional<PackedHeads> packing) {
  bool overlapsLoads =
      kernels.getBackend().isManyThreaded() && packing && !results.accumulates;
  Merge merge{kernels, host,    stack,   valueType,
              scale,   results, packing, overlapsLoads};
  if (!overlapsLoads)
    return merge.emit(Spread::Queries);
  // The other way has a block for each query, and is only worth that with many
  // parts, or with too few queries for a tile.
  constexpr int64_t kManyParts = 32, kFewQueries = 4;
  Expr queries = getCount(host, packing->attention.queries);
  branch((queries <= kFewQueries) | (kManyParts < getSize(host, stack, 0)),
         [&] { merge.emit(Spread::Parts); },
         [&] { merge.emit(Spread::Queries); });
}

void attn::emitKernels(KernelModule &kernels, MergeOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  emitMerge(kernels, host, op.getPartial(), op.getOut().getType(),
            {op.getScale().convertToDouble()},
            {.out = op.getOut(), .lse = op.getLse(), .sinks = op.getSinks()});
}
