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

void SoftmaxDestination::write(PartialSoftmax &softmax, const QueryRows &rows,
                               Expr firstColumn) {
  Expr count = rows.block.count;
  if (partial) {
    if (hasFinalScores)
      softmax.applyFactor();
    if (accumulates)
      softmax.merge(rows.of(*partial), firstColumn, count);
    if (!out)
      return softmax.store(rows.of(*partial), firstColumn, count);
  }
  Rows ownSinks;
  if (sinks)
    for (Expr head : rows.heads)
      ownSinks.push_back(sinks->read(head).to(workgroup.getScoreType()));
  Rows logSumExp = softmax.finish(ownSinks);
  when(equal(firstColumn, 0),
       [&] { workgroup.storeRows(logSumExp, rows.of(*lse), count); });
  softmax.getAccumulator().store(
      rows.of(*out).sliceColumns(firstColumn, softmax.getValueSize()), count);
}

Matrix attn::getPieceRows(Launch &launch, const DeviceTensor &all) {
  Expr stride = all.strides[kRowDim];
  return {all.start +
              launch.getPartialRow().toUnsigned(stride.getType()) * stride,
          stride * launch.getPieceCount().toUnsigned(stride.getType()),
          all.columns};
}

Merge::Merge(KernelModule &kernels, ImplicitLocOpBuilder &host,
             const KernelShape &given, Scale scale,
             const SoftmaxResults &results)
    : kernels(kernels), host(host),
      shape{KernelKind::Merge, given.element, given.valueSize, given.valueSize,
            /*causal=*/false},
      scale(scale), results(results),
      // Strips would race for the reference and the sum that they add to.
      width(results.accumulates ? given.valueSize : kMergedColumns) {}

int64_t Merge::countRows(Spread spread) const {
  return spread == Spread::Parts ? 1
                                 : kernels.getBackend()
                                       .createWorkgroup(host.getLoc(), shape)
                                       ->getTiling()
                                       .rows;
}

void Merge::mergeBlock(Workgroup &workgroup, Spread spread, Parts parts,
                       const QueryRows &rows, Expr strip,
                       const ScoreScale &factor,
                       SoftmaxDestination &destination) const {
  int64_t partsAtOnce =
      spread == Spread::Parts ? workgroup.getTiling().rows : 1;
  if (spread == Spread::Parts)
    parts.first.rowStride = parts.stride;
  Expr count = rows.block.count;
  workgroup.limitRows(count);
  auto mergeStrip = [&](int64_t columns) {
    PartialSoftmax softmax(workgroup, columns, factor);
    // A run's loads all start together, so the last one repeats a part where
    // it has too few.
    auto mergeFrom = [&](Expr index) {
      Expr existing = min(index, parts.count - 1);
      Matrix part = parts.first;
      part.start =
          part.start + existing.toUnsigned(host.getI64Type()) * parts.stride;
      if (spread == Spread::Parts)
        softmax.merge(part, strip * width, parts.count - existing,
                      parts.count - index);
      else if (runLength > 1)
        softmax.merge(part, strip * width, count,
                      select(index < parts.count, count, index.like(0)));
      else
        softmax.merge(part, strip * width, count);
    };
    Carried carried;
    softmax.addTo(carried);
    loop(parts.count.like(0), divideUp(parts.count, runLength * partsAtOnce),
         carried, [&](Expr run) {
           for (int64_t index : llvm::seq(runLength))
             mergeFrom((run * runLength + index) * partsAtOnce);
         });
    if (spread == Spread::Parts)
      softmax.mergeRows();
    destination.write(softmax, rows, strip * width);
  };
  int64_t rest = shape.valueSize % width, strips = countStrips();
  Expr isWhole = rest == 0 || strips == 1 ? workgroup.getBoolean(rest == 0)
                                          : strip < strips - 1;
  branch(isWhole, [&] { mergeStrip(width); }, [&] { mergeStrip(rest); });
}

static StringRef nameKernel(Merge::Spread spread) {
  return spread == Merge::Spread::Parts ? "attention_merge_parts"
                                        : "attention_merge";
}

void Merge::emitStack(Spread spread, Value stack,
                      std::optional<Expr> packedHeads) {
  Launch launch(kernels, host, shape);
  Workgroup &workgroup = launch.getWorkgroup();
  DeviceTensor all = launch.passTensor(stack, ATTN_RT_READ);
  SoftmaxDestination destination(launch, results);
  ScoreScale factor = ScaleOperand(launch, scale).pass(launch);
  Expr count = launch.passScalar(getSize(host, stack, 0)).to(host.getI32Type());
  int64_t partsAtOnce = workgroup.getTiling().rows / countRows(spread);
  auto [batches, heads, queries] =
      attn::countRows(host, results.partial ? results.partial : results.out);
  launch.coverRows(batches, heads, queries * partsAtOnce,
                   Launch::Order::FirstRowsFirst);
  launch.cutIntoPieces(queries.like(countStrips()));

  QueryRows rows(launch);
  RowBlock &block = rows.block;
  Expr strip = *std::exchange(block.piece, std::nullopt);
  if (spread == Spread::Parts) {
    block.first = block.first / partsAtOnce;
    block.count = block.count.like(1);
  }
  Matrix first = block.of(all);
  if (packedHeads) {
    Launch::Divisor run = launch.passDivisor(*packedHeads);
    auto [matrix, member] = run.divide(block.head.to(host.getI32Type()));
    auto widen = [&](Expr word) { return word.toUnsigned(host.getI64Type()); };
    first = all.getMatrix(block.batch, widen(matrix))
                .dropRows(block.first * widen(run.value) + widen(member));
    first.rowStride = first.rowStride * widen(run.value);
  }
  mergeBlock(workgroup, spread, {first, all.stackStride, count}, rows, strip,
             factor, destination);
  launch.finish(nameKernel(spread));
}

void Merge::emitPacked(Value stack, Expr packedHeads, Expr queries) {
  if (!canSpreadParts())
    return emitStack(Spread::Queries, stack, packedHeads);
  runLength = kPartsInFlight;
  // The other way has a block for each query, and is only worth that with many
  // parts, or with too few queries for a tile.
  constexpr int64_t kManyParts = 32, kFewQueries = 4;
  branch((queries <= kFewQueries) | (kManyParts < getSize(host, stack, 0)),
         [&] { emitStack(Spread::Parts, stack, packedHeads); },
         [&] { emitStack(Spread::Queries, stack, packedHeads); });
}

void Merge::emitListed(Spread spread, const BlockList &blocks, Value partials,
                       std::optional<Expr> packedHeads) {
  runLength = canSpreadParts() ? kPartsInFlight : 1;
  Launch launch(kernels, host, shape);
  DeviceTensor all = launch.passTensor(partials, ATTN_RT_READ);
  SoftmaxDestination destination(launch, results);
  launch.passBlockList(blocks);
  ScoreScale factor = ScaleOperand(launch, scale).pass(launch);
  std::optional<Launch::Divisor> run;
  if (packedHeads)
    run = launch.passDivisor(*packedHeads);
  launch.walkList(countStrips(), [&](Expr strip) {
    mergeBlock(launch.getWorkgroup(), spread,
               {getPieceRows(launch, all), all.strides[kRowDim],
                launch.getPieceCount()},
               QueryRows(launch, run), strip, factor, destination);
  });
  launch.finish(nameKernel(spread));
}

void attn::emitKernels(KernelModule &kernels, MergeOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Value out = op.getOut();
  int64_t size = getExtent(out, kFeatureDim);
  Merge(kernels, host,
        {KernelKind::Merge, getElementTypeOrSelf(out), size, size,
         /*causal=*/false},
        {op.getScale().convertToDouble()},
        {.out = out, .lse = op.getLse(), .sinks = op.getSinks()})
      .emitStack(op.getPartial());
}
