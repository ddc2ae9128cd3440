//===- RowPasses.cpp - The backward pass's small kernels ------------------===//

#include "Backward.h"

#include "Softmax.h"

using namespace mlir;
using namespace mlir::attn;

static RowBlock coverQueries(Launch &launch, const LocalAttention &attention) {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  launch.coverRows(count(attention.batches), count(attention.heads),
                   count(attention.queries), Launch::Order::FirstRowsFirst);
  return launch.getRowBlock();
}

namespace {
struct Strip {
  Matrix of(const Matrix &matrix) const {
    return matrix.sliceColumns(first, count);
  }

  int64_t first, count;
};
} // namespace

/// Visits `columns` a few at a time, so that no tile outgrows the registers.
/// `visit` gets a new tile and its columns.
static void forEachStrip(Workgroup &workgroup, int64_t columns,
                         function_ref<void(Tile &, Strip)> visit) {
  constexpr int64_t kStrip = 64;
  for (int64_t first = 0; first < columns; first += kStrip) {
    Strip strip{first, std::min(kStrip, columns - first)};
    visit(*workgroup.createTile(strip.count), strip);
  }
}

OutputGradients::OutputGradients(Launch &launch, Value out, Value lse,
                                 Value dout, Value dlse)
    : out(launch.passTensor(out, ATTN_RT_READ)),
      dout(launch.passTensor(dout, ATTN_RT_READ)),
      lse(launch.passTensor(lse, ATTN_RT_READ)),
      dlse(launch.passOptional(dlse, ATTN_RT_READ)) {}

Rows OutputGradients::computeDeltas(Workgroup &workgroup,
                                    RowBlock block) const {
  Rows rows = workgroup.getRowIndices();
  Rows delta(rows.size(), rows.front().like(0).to(workgroup.getScoreType()));
  forEachStrip(workgroup, out.columns, [&](Tile &products, Strip strip) {
    std::unique_ptr<Tile> gradients = workgroup.createTile(strip.count);
    gradients->load(strip.of(block.of(dout)), block.count);
    products.load(strip.of(block.of(out)), block.count);
    products.updateAndSum(delta, [&](Expr value, Element at) {
      return value * gradients->get(at);
    });
  });
  delta = workgroup.foldAcrossThreads(delta, std::plus<Expr>());
  if (dlse)
    for (auto [row, gradient] : llvm::zip_equal(
             delta, workgroup.loadRows(block.of(*dlse), block.count)))
      row = row - gradient;
  return delta;
}

void attn::emitPreparation(Backward &backward, Value querySum) {
  Launch launch = backward.createLaunch(KernelKind::RowPass);
  OutputGradients in(launch, backward.out, backward.lse, backward.dout,
                     backward.dlse);
  QueryStatistics statistics(
      launch.passTensor(backward.statistics, ATTN_RT_WRITE));
  std::optional<DeviceTensor> sum =
      launch.passOptional(querySum, ATTN_RT_WRITE);
  RowBlock block = coverQueries(launch, backward.attention);
  Workgroup &workgroup = launch.getWorkgroup();

  Rows offset = llvm::map_to_vector(
      workgroup.loadRows(block.of(in.lse), block.count),
      backward.attention.variant.hasFreeScores() ? getFiniteOffset : getOffset);
  workgroup.storeRows(offset, block.of(statistics.offsets), block.count);
  Rows delta = in.computeDeltas(workgroup, block);
  workgroup.storeRows(delta, block.of(statistics.deltas), block.count);

  if (backward.sumFormat.isOrdered)
    workgroup.storeRows(Rows(delta.size(), delta.front().like(0)),
                        block.of(statistics.turns), block.count);
  if (sum)
    forEachStrip(workgroup, sum->columns, [&](Tile &zeros, Strip strip) {
      zeros.fill(0);
      int64_t step = backward.sumFormat.rowStep;
      zeros.store(strip.of(block.of(*sum)), divideUp(block.count, step) * step);
    });
  launch.finish("attention_backward_prepare");
}

void attn::emitQuerySumConversion(Backward &backward, Value querySum,
                                  Value destination) {
  Launch launch = backward.createLaunch(KernelKind::RowPass);
  DeviceTensor sum = launch.passTensor(querySum, ATTN_RT_READ);
  DeviceTensor dquery = launch.passTensor(destination, ATTN_RT_WRITE);
  RowBlock block = coverQueries(launch, backward.attention);
  forEachStrip(launch.getWorkgroup(), dquery.columns,
               [&](Tile &tile, Strip strip) {
                 if (auto *load = backward.sumFormat.load)
                   load(tile, block.of(sum), strip.first, block.count);
                 else
                   tile.load(strip.of(block.of(sum)), block.count);
                 if (!backward.sumFormat.isOrdered)
                   multiplyBy(tile, backward.attention.scale);
                 tile.store(strip.of(block.of(dquery)), block.count);
               });
  launch.finish("attention_backward_convert");
}
