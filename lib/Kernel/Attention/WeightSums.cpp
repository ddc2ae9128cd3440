//===- WeightSums.cpp - The sums that a large lse has lost ----------------===//
//
// Nearly always a block only reads its `lse`, finds that none is coarse, and
// writes zeros. So the walk over the keys is the simplest one, on every target.
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Kernel/Pairs/KeyRange.h"
#include "Softmax.h"
#include "attn/Analysis/Scalar/Softmax.h"

using namespace mlir;
using namespace mlir::attn;

/// Each thread looks at all rows, so that all take the same branch.
static Expr isAnyCoarse(Workgroup &workgroup, Matrix lse, Expr rowCount) {
  SmallVector<Expr> found{workgroup.getBoolean(false)};
  loop(rowCount.like(0), rowCount, {&found}, [&](Expr row) {
    found = {found.front() | isCoarse(lse.getRow(row).load())};
  });
  return found.front();
}

static void addWeights(Launch &launch, const Geometry &geometry,
                       const DeviceTensor &q, const DeviceTensor &k,
                       const Rows &logSumExp, Rows &sums) {
  Workgroup &workgroup = launch.getWorkgroup();
  KeyRange range(launch, geometry);
  const QueryRows &rows = range.getRows();
  std::unique_ptr<Panel> queries = workgroup.createRowPanel(q.columns);
  std::unique_ptr<Panel> keys =
      workgroup.createColumnPanel(k.columns, PanelUse::Transposed);
  std::unique_ptr<Tile> scores = workgroup.createScores();

  queries->fetch(rows.of(q), rows.block.count, /*cleared=*/std::nullopt);
  workgroup.awaitPanels();
  loop(range.getBegin(), range.getEnd(), {&sums}, [&](Expr step) {
    KeyTile tile = range.getTile(step);
    keys->fetch(range.getKeys(k, tile.first), range.countKeysFrom(tile.first),
                /*cleared=*/std::nullopt);
    workgroup.awaitPanels();
    workgroup.multiplyTransposed(*scores, *queries, *keys);
    TilePairs pairs = range.getPairs(tile);
    scores->update([&](Expr product, Element at) {
      return pairs.getScore(product, at).value * pairs.getScale().whole;
    });
    range.getAllowed().mask(*scores, pairs);
    scores->updateAndSum(sums, [&](Expr score, Element at) {
      return getCoarseWeight(workgroup, score, logSumExp[at.slot]);
    });
    workgroup.awaitPanels();
  });
  sums = workgroup.foldAcrossThreads(sums, std::plus<Expr>());
}

static void emitWeightSums(Launch &launch, const LocalAttention &attention,
                           LocalWeightSumsOp op) {
  DeviceTensor q = launch.passTensor(op.getQuery(), ATTN_RT_READ);
  DeviceTensor k = launch.passTensor(op.getKey(), ATTN_RT_READ);
  DeviceTensor lse = launch.passTensor(op.getLse(), ATTN_RT_READ);
  DeviceTensor destination = launch.passTensor(op.getSums(), ATTN_RT_WRITE);
  Geometry geometry(launch, attention);
  geometry.coverQueries(launch);
  launch.skipEmptyBlock();

  Workgroup &workgroup = launch.getWorkgroup();
  QueryRows rows(launch, geometry.getPackedHeads());
  Expr count = rows.block.count;
  Rows logSumExp = workgroup.loadRows(rows.of(lse), count);
  Rows sums(logSumExp.size(), logSumExp.front().like(0));
  when(isAnyCoarse(workgroup, rows.of(lse), count), {&sums},
       [&] { addWeights(launch, geometry, q, k, logSumExp, sums); });
  for (auto [sum, rounded] : llvm::zip_equal(sums, logSumExp))
    sum = select(isCoarse(rounded), sum, sum.like(0));
  workgroup.storeRows(sums, rows.of(destination), count);
  launch.finish("attention_weight_sums");
}

void attn::emitKernels(KernelModule &kernels, LocalWeightSumsOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  LocalAttention attention(op);
  attention.checkLengths(host);
  KernelShape shape = attention.getShape(KernelKind::WeightSums);
  forEachWave(kernels, host, attention, shape, [&] {
    Launch launch(kernels, host, shape);
    emitWeightSums(launch, attention, op);
  });
}
