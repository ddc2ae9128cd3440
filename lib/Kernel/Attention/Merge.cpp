//===- Merge.cpp - Storing and joining partial softmaxes ------------------===//

#include "Merge.h"

#include "Attention.h"

using namespace mlir;
using namespace mlir::attn;

/// The columns that one workgroup merges, unless it has to take all.
constexpr int64_t kStripColumns = 32;
/// A GPU's warp would otherwise wait for each part's loads in turn.
constexpr int64_t kPartsInFlight = 8;

SoftmaxDestination::SoftmaxDestination(Launch &launch,
                                       const SoftmaxResults &results)
    : accumulates(results.accumulates), workgroup(launch.getWorkgroup()),
      out(launch.passOptional(results.out, ATTN_RT_WRITE)),
      lse(launch.passOptional(results.lse, ATTN_RT_WRITE)),
      partial(launch.passOptional(
          results.partial, ATTN_RT_WRITE | (accumulates ? ATTN_RT_READ : 0))) {
  if (results.sinks)
    sinks = launch.passArray(results.sinks, ATTN_RT_READ);
}

void SoftmaxDestination::write(PartialSoftmax &softmax, RowBlock block,
                               Expr firstColumn) {
  if (partial) {
    if (accumulates)
      softmax.merge(block.of(*partial), firstColumn, block.count);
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

static void mergeAll(PartialSoftmax &softmax, Matrix first, Expr stackStride,
                     Expr parts, int64_t runLength, Expr firstColumn,
                     Expr rowCount) {
  Carried carried;
  softmax.addTo(carried);
  auto mergeRuns = [&](Expr begin, Expr runs, int64_t length) {
    loop(runs.like(0), runs, carried, [&](Expr run) {
      for (int64_t index : llvm::seq(length)) {
        Matrix part = first;
        part.start = first.start + (begin + run * length + index) * stackStride;
        softmax.merge(part, firstColumn, rowCount);
      }
    });
  };
  Expr rest = parts % runLength;
  mergeRuns(rest, parts / runLength, runLength);
  if (runLength > 1)
    mergeRuns(rest.like(0), rest, 1);
}

void attn::emitMerge(KernelModule &kernels, ImplicitLocOpBuilder &host,
                     Value stack, Type valueType, double scale,
                     const SoftmaxResults &results,
                     std::optional<PackedHeads> packing) {
  int64_t valueSize = cast<ShapedType>(valueType).getDimSize(kFeatureDim);
  Launch launch(kernels, host,
                {KernelKind::Merge, getElementTypeOrSelf(valueType), valueSize,
                 valueSize, /*causal=*/false});
  DeviceTensor parts = launch.passTensor(stack, ATTN_RT_READ);
  SoftmaxDestination destination(launch, results);
  Expr partCount = launch.passScalar(getSize(host, stack, 0));
  // Strips would race for the reference and the sum that they add to.
  int64_t width = results.accumulates ? valueSize : kStripColumns;
  int64_t strips = divideUp(valueSize, width);
  auto [batches, heads, rows] =
      countRows(host, results.partial ? results.partial : results.out);
  launch.coverRows(batches, heads * strips, rows,
                   Launch::Order::FirstRowsFirst);

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  Expr strip = block.head % strips;
  block.head = block.head / strips;
  Matrix first = block.of(parts);
  if (packing) {
    LocalAttention plain = packing->attention;
    plain.variant = {};
    Geometry geometry(launch, plain);
    Expr packedHeads = launch.passScalar(packing->count);
    Expr keyHead = geometry.getKeyHead(block.head);
    first = parts.getMatrix(block.batch, keyHead)
                .dropRows(block.first * packedHeads + block.head -
                          geometry.getQueryHeads(keyHead).first);
    first.rowStride = first.rowStride * packedHeads;
  }

  bool overlapsLoads = kernels.getBackend().needsLoadsInFlight() && packing &&
                       !results.accumulates;
  auto mergeStrip = [&](int64_t columns) {
    PartialSoftmax softmax(workgroup, columns, ScoreScale(scale));
    mergeAll(softmax, first, parts.stackStride, partCount,
             overlapsLoads ? kPartsInFlight : 1, strip * width, block.count);
    destination.write(softmax, block, strip * width);
  };
  int64_t rest = valueSize % width;
  Expr isWhole = rest == 0 || strips == 1 ? workgroup.getBoolean(rest == 0)
                                          : strip < strips - 1;
  branch(isWhole, [&] { mergeStrip(width); }, [&] { mergeStrip(rest); });
  launch.finish("attention_merge");
}

void attn::emitKernels(KernelModule &kernels, MergeOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  emitMerge(kernels, host, op.getPartial(), op.getOut().getType(),
            op.getScale().convertToDouble(),
            {.out = op.getOut(), .lse = op.getLse(), .sinks = op.getSinks()});
}
