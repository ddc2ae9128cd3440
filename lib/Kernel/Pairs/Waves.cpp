//===- Waves.cpp - A sparse kernel, some blocks at a time -----------------===//

#include "Waves.h"

#include "Geometry.h"
#include "SegmentRanges.h"
#include "WorkList.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

/// A wave has at least so many blocks of each head, and so many in all for each
/// thread or multiprocessor. The device then seldom waits for a wave's end.
constexpr int64_t kBlocksPerHead = 256, kBlocksPerUnit = 16;

static Expr countWaveRows(ImplicitLocOpBuilder &host,
                          const LocalAttention &attention, const Wave &wave) {
  Expr matrices =
      getCount(host, attention.batches) *
      getCount(host, wave.rowsAreKeys ? attention.keyHeads : attention.heads);
  return max(countUnits(host) * kBlocksPerUnit / max(matrices, 1),
             kBlocksPerHead) *
         wave.getRows().tileSize;
}

void attn::forEachWave(KernelModule &kernels, ImplicitLocOpBuilder &host,
                       LocalAttention &attention, const KernelShape &shape,
                       function_ref<void()> emitKernel) {
  if (attention.gathers()) {
    // The kernels that make the plan must not see one.
    GatherPlan plan(kernels, host, attention, shape);
    attention.gatherPlan = plan;
    emitKernel();
    attention.gatherPlan.reset();
    return plan.release(host);
  }
  if (attention.listsBlocks()) {
    WorkList list(kernels, host, attention, {shape});
    attention.blocks = list.blocks;
    emitKernel();
    attention.blocks.reset();
    return list.release(host);
  }
  if (!attention.isSparse())
    return emitKernel();
  Tiling tiling =
      kernels.getBackend().createWorkgroup(host.getLoc(), shape)->getTiling();
  if (shape.packsHeads())
    tiling.rows = kMaxListedQueries;
  KernelKind kind = shape.kind;
  Wave &wave = attention.wave.emplace(
      shape.hasKeysAsRows()
          ? Wave{/*rowsAreKeys=*/true, {tiling.columns}, {tiling.rows}}
          : Wave{/*rowsAreKeys=*/false, {tiling.rows}, {tiling.columns}});
  Expr rows = getCount(host, attention.queries),
       columns = getCount(host, attention.keys);
  if (wave.rowsAreKeys)
    std::swap(rows, columns);
  wave.tileCount = max(divideUp(columns, tiling.columns), 1);
  wave.levels = TileSpan::countLevels(wave.tileCount);

  for (auto [side, clause] : {std::pair(&wave.queries, Clause::QuerySegments),
                              std::pair(&wave.keys, Clause::KeySegments)})
    if (Value segments = attention.variant.clauses.get(clause))
      side->ranges = findSegmentRanges(
          kernels, host, segments, side->tileSize,
          side == &wave.getColumns() ? wave.levels : rows.like(1));
  if (attention.scannedMask)
    wave.mask.emplace(kernels, host, attention, wave);

  if (shape.sumsQueries &&
      kernels.getBackend().getSumFormat(/*mayTile=*/false).isOrdered())
    wave.visits =
        allocate(host,
                 {getCount(host, attention.batches),
                  max(getCount(host, attention.keyHeads), 1), wave.tileCount},
                 host.getI32Type());

  auto emitWave = [&](Expr firstRow, Expr rowCount) {
    wave.firstRow = firstRow;
    wave.rowCount = rowCount;
    emitKernel();
  };
  // The first has one list for each head, and the second none.
  if (shape.packsHeads() || kind == KernelKind::BiasGradient) {
    emitWave(rows.like(0), rows);
  } else {
    Expr size = countWaveRows(host, attention, wave);
    loop(rows.like(0), divideUp(rows, size), [&](Expr index) {
      emitWave(index * size, min(rows - index * size, size));
    });
  }

  for (Value buffer : {wave.queries.ranges, wave.keys.ranges, wave.visits})
    if (buffer)
      memref::DeallocOp::create(host, buffer);
  if (wave.mask)
    wave.mask->release(host);
  attention.wave.reset();
}
