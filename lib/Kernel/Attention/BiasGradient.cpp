//===- BiasGradient.cpp - The gradient of a bias --------------------------===//
//
// A workgroup owns one tile of the gradient, with the keys as rows, and visits
// each batch entry, head and tile of queries that the bias is broadcast to. So
// the sum has a fixed order and needs no temporary, for two more products.
//
//===----------------------------------------------------------------------===//

#include "Backward.h"

#include "Attention.h"
#include "Kernel/Pairs/QueryRange.h"
#include "Kernel/Pairs/TileClassifier.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
class BiasGradientKernel {
public:
  BiasGradientKernel(Backward &backward, Value destination);

  void emit();

private:
  bool isSummed(PairDim dim) const { return type.getDimSize(dim) == 1; }
  /// What the workgroup visits along `dim`, if `own` is its place there.
  std::pair<Expr, Expr> getMembers(PairDim dim, Expr own, Expr count) const {
    return isSummed(dim) ? std::pair(own.like(0), count)
                         : std::pair(own, own + 1);
  }
  void visitHead(Expr batch, Expr head);
  void visit(const QueryRange &range, RowBlock keys, QueryTile tile);
  void store();

  MemRefType type;
  Launch launch;
  Workgroup &workgroup;
  const Tiling &tiling;
  BackwardInputs in;
  DeviceArray dbias;
  Geometry geometry;
  /// The workgroup's place in `dbias`.
  RowBlock block;
  Expr ownTile;

  std::unique_ptr<Panel> keys, values, queries, outGradients;
  std::optional<StatisticColumns> statistics;
  std::unique_ptr<Tile> scores, gradients, sum;
  Carried carried;
};
} // namespace

BiasGradientKernel::BiasGradientKernel(Backward &backward, Value destination)
    : type(cast<MemRefType>(destination.getType())),
      launch(backward.createLaunch(KernelKind::BiasGradient)),
      workgroup(launch.getWorkgroup()), tiling(workgroup.getTiling()),
      in(launch, backward), dbias(launch.passArray(destination, ATTN_RT_WRITE)),
      geometry(launch, backward.attention) {
  auto size = [&](PairDim dim) {
    return getSize(backward.host, destination, dim);
  };
  Expr tiles = divideUp(size(kPairQuery), tiling.columns);
  Expr tilesPerHead = launch.passScalar(tiles);
  launch.coverRows(size(kPairBatch), size(kPairHead) * tiles, size(kPairKey),
                   Launch::Order::FirstRowsFirst);
  block = launch.getRowBlock();
  ownTile = block.head % tilesPerHead;
  block.head = block.head / tilesPerHead;

  keys = workgroup.createRowPanel(in.k.columns);
  values = workgroup.createRowPanel(in.v.columns);
  queries = workgroup.createColumnPanel(in.q.columns, PanelUse::Transposed);
  outGradients =
      workgroup.createColumnPanel(in.dout.columns, PanelUse::Transposed);
  statistics.emplace(workgroup, backward.attention, in.statistics,
                     /*needsDeltas=*/true);
  scores = workgroup.createScores();
  gradients = workgroup.createScores();
  sum = workgroup.createScores();
  sum->fill(0);
  sum->addTo(carried);
}

void BiasGradientKernel::visit(const QueryRange &range, RowBlock rows,
                               QueryTile tile) {
  auto getRows = [&](const DeviceTensor &source) {
    return source.getMatrix(rows.batch, tile.head.to(rows.batch.getType()))
        .dropRows(range.getFirstQuery(tile));
  };
  Expr queryCount = range.countQueriesFrom(tile);
  workgroup.awaitPanels();
  // The mask takes care of padding in Q and K, since no slope is needed.
  keys->fetch(rows.of(in.k), range.countKeys(), /*cleared=*/std::nullopt);
  values->fetch(rows.of(in.v), range.countKeys(), range.findPaddedKeys());
  queries->fetch(getRows(in.q), queryCount, /*cleared=*/std::nullopt);
  outGradients->fetch(getRows(in.dout), queryCount,
                      range.findPaddedQueries(tile));
  statistics->fetch(getRows, queryCount);
  workgroup.awaitPanels();

  workgroup.multiplyTransposed(*scores, *keys, *queries);
  workgroup.multiplyTransposed(*gradients, *values, *outGradients);
  TilePairs pairs = range.getPairs(tile);
  ScoreGradients steps{workgroup,
                       pairs,
                       range.getAllowed(),
                       *scores,
                       gradients.get(),
                       /*keepsProbabilities=*/false};
  steps.computeBoth(*statistics,
                    /*wantsSlope=*/false);
  sum->update(
      [&](Expr total, Element at) { return total + gradients->get(at); });
}

void BiasGradientKernel::visitHead(Expr batch, Expr head) {
  RowBlock rows{batch, geometry.getKeyHead(head), block.first, block.count};
  QueryRange range(workgroup, geometry, rows);
  Type i32 = block.count.getType(), i64 = batch.getType();
  auto [begin, end] =
      getMembers(kPairQuery, ownTile.to(i32), range.getTiles().end);
  loop(max(begin, range.getTiles().begin), min(end, range.getTiles().end),
       carried, [&](Expr tile) {
         Expr isVisited = classifyTiles(workgroup, geometry, batch, head,
                                        head + 1, TileSpan::of(tile.to(i64)),
                                        TileSpan::of(block.first / tiling.rows))
                              .mayAllowSome;
         when(isVisited, carried,
              [&] { visit(range, rows, {head.to(i32), tile, tile}); });
       });
}

void BiasGradientKernel::store() {
  workgroup.limitRows(block.count);
  Rows rows = workgroup.getRowIndices();
  auto write = [&](Expr query, unsigned slot, Expr value, Expr isInside) {
    Expr key = block.first + rows[slot].to(block.first.getType());
    dbias.write({block.batch, block.head, query, key},
                value.to(dbias.start.element),
                isInside & (rows[slot] < block.count));
  };
  if (isSummed(kPairQuery)) {
    Rows totals(rows.size(), rows.front().like(0).to(workgroup.getScoreType()));
    totals = workgroup.foldAcrossThreads(
        sum->foldOwnColumns(totals, std::plus<Expr>()), std::plus<Expr>());
    for (auto [slot, total] : llvm::enumerate(totals))
      write(ownTile, slot, total, workgroup.isFirstOfRow());
    return;
  }
  sum->update([&](Expr value, Element at) {
    Expr query = ownTile * tiling.columns +
                 (at.threadColumn + at.columnOffset).to(ownTile.getType());
    write(query, at.slot, value, query < geometry.queries.count);
    return value;
  });
}

void BiasGradientKernel::emit() {
  Expr batchCount =
      launch.passScalar(getCount(launch.getHost(), geometry.attention.batches));
  auto [firstBatch, endBatch] = getMembers(kPairBatch, block.batch, batchCount);
  auto [firstHead, endHead] =
      getMembers(kPairHead, block.head, geometry.heads.count);
  loop(firstBatch, endBatch, carried, [&](Expr batch) {
    loop(firstHead, endHead, carried,
         [&](Expr head) { visitHead(batch, head); });
  });
  store();
  launch.finish("attention_backward_bias");
}

void attn::emitKernels(KernelModule &kernels, LocalBiasBackwardOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Backward backward(kernels, host, op,
                    {kernels.getBackend().getSumFormat(/*mayTile=*/false)});
  backward.allocateStatistics();
  emitPreparation(kernels, host, Outputs(op), backward.statistics,
                  /*querySum=*/nullptr, backward.sums.format);
  backward.forEachWave(KernelKind::BiasGradient, [&] {
    BiasGradientKernel(backward, op.getDbias()).emit();
  });
  memref::DeallocOp::create(host, backward.statistics);
}
