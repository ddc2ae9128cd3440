//===- RowPasses.cpp - The backward pass's small kernels ------------------===//

#include "Backward.h"

#include "Kernel/Core/Elementary.h"
#include "Softmax.h"
#include "attn/Analysis/Scalar/Softmax.h"

using namespace mlir;
using namespace mlir::attn;

static RowBlock coverQueries(Launch &launch, const LocalAttention &attention) {
  auto count = [&](Value set) { return getCount(launch.getHost(), set); };
  launch.coverRows(count(attention.batches), count(attention.heads),
                   count(attention.queries), Launch::Order::FirstRowsFirst);
  return launch.getRowBlock();
}

constexpr int64_t kStripColumns = 64;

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
  for (int64_t first = 0; first < columns; first += kStripColumns) {
    Strip strip{first, std::min(kStripColumns, columns - first)};
    visit(*workgroup.createTile(strip.count), strip);
  }
}

OutputGradients::OutputGradients(Launch &launch, Value out, Value lse,
                                 Value dout, const Clauses &clauses)
    : workgroup(launch.getWorkgroup()),
      out(launch.passTensor(out, ATTN_RT_READ)),
      dout(launch.passTensor(dout, ATTN_RT_READ)),
      lse(launch.passTensor(lse, ATTN_RT_READ)),
      dlse(launch.passOptional(clauses.get(Clause::DLse), ATTN_RT_READ)),
      weightSums(
          launch.passOptional(clauses.get(Clause::WeightSums), ATTN_RT_READ)) {
  for (auto [array, clause] : {std::pair(&sinks, Clause::Sinks),
                               std::pair(&segments, Clause::QuerySegments)})
    if (Value buffer = clauses.get(clause))
      *array = launch.passArray(buffer, ATTN_RT_READ);
}

Rows OutputGradients::read(const DeviceTensor &tensor) const {
  return workgroup.loadRows(block.of(tensor), block.count);
}

Rows OutputGradients::replacePadding(Rows rows,
                                     function_ref<Expr(Expr)> replace) const {
  if (!segments)
    return rows;
  for (auto [value, row] : llvm::zip_equal(rows, workgroup.getRowIndices())) {
    Expr query =
        block.first + min(row, block.count - 1).to(block.first.getType());
    value =
        select(segments->read({block.batch, query}) < 0, replace(value), value);
  }
  return rows;
}

static Rows getZeros(Workgroup &workgroup) {
  Rows rows = workgroup.getRowIndices();
  return Rows(rows.size(), rows.front().like(0).to(workgroup.getScoreType()));
}

Rows OutputGradients::readLse() const {
  return replacePadding(read(lse), [&](Expr) { return readSink(); });
}

Rows OutputGradients::readDlse() const {
  return dlse ? replacePadding(read(*dlse), getPaddingDlse)
              : getZeros(workgroup);
}

Expr OutputGradients::readSink() const {
  Type type = workgroup.getScoreType();
  return sinks ? sinks->read(block.head).to(type)
               : Expr::real(workgroup.getBuilder(), type, kMinusInfinity);
}

Rows OutputGradients::computeLostLogarithms(const Rows &logSumExp) const {
  if (!weightSums)
    return getZeros(workgroup);
  Rows lost = read(*weightSums);
  for (auto [total, rounded] : llvm::zip_equal(lost, logSumExp)) {
    if (sinks)
      total = total + getCoarseWeight(workgroup, readSink(), rounded);
    total = polynomialLog(
        select(isCoarse(rounded) & (0 < total), total, total.like(1)));
  }
  return lost;
}

Rows OutputGradients::computeDeltas() const {
  Rows delta = getZeros(workgroup);
  forEachStrip(workgroup, out.columns, [&](Tile &products, Strip strip) {
    std::unique_ptr<Tile> gradients = workgroup.createTile(strip.count);
    gradients->load(strip.of(block.of(dout)), block.count);
    products.load(strip.of(block.of(out)), block.count);
    products.updateAndSum(delta, [&](Expr value, Element at) {
      return value * gradients->get(at);
    });
  });
  delta = replacePadding(workgroup.foldAcrossThreads(delta, std::plus<Expr>()),
                         [](Expr any) { return any.like(0); });
  if (dlse)
    for (auto [row, gradient] : llvm::zip_equal(delta, readDlse()))
      row = row - gradient;
  return delta;
}

void attn::emitPreparation(Backward &backward, Value querySum) {
  const LocalAttention &attention = backward.attention;
  Launch launch = backward.createLaunch(KernelKind::RowPass);
  OutputGradients in(launch, backward.out, backward.lse, backward.dout,
                     attention.variant.clauses);
  QueryStatistics statistics{
      launch.passTensor(backward.statistics, ATTN_RT_WRITE)};
  std::optional<DeviceTensor> sum =
      launch.passOptional(querySum, ATTN_RT_WRITE);
  RowBlock block = coverQueries(launch, attention);
  Workgroup &workgroup = launch.getWorkgroup();
  in.setRows(block);
  auto store = [&](Rows rows, const DeviceTensor &column) {
    workgroup.storeRows(std::move(rows), block.of(column), block.count);
  };

  // The part of `lse` that the offset stands for.
  Rows logSumExp = in.readLse();
  if (attention.shiftsScores()) {
    Rows shifts, allLost = in.computeLostLogarithms(logSumExp);
    for (auto [rest, lost] : llvm::zip_equal(logSumExp, allLost)) {
      Expr isShifted = isCoarse(rest);
      shifts.push_back(select(isShifted, rest, rest.like(0)));
      rest = select(isShifted, lost, rest);
    }
    store(shifts, statistics.get(Statistic::Shift));
  }
  store(llvm::map_to_vector(
            logSumExp, attention.hasFreeScores() ? getFiniteOffset : getOffset),
        statistics.get(Statistic::Offset));
  store(in.computeDeltas(), statistics.get(Statistic::Delta));

  if (backward.sumFormat.isOrdered)
    store(getZeros(workgroup), statistics.getTurns());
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
  Expr scale =
      ScaleOperand(launch, backward.attention.scale).pass(launch).whole;
  RowBlock block = coverQueries(launch, backward.attention);
  forEachStrip(launch.getWorkgroup(), dquery.columns,
               [&](Tile &tile, Strip strip) {
                 if (auto *load = backward.sumFormat.load)
                   load(tile, block.of(sum), strip.first, block.count);
                 else
                   tile.load(strip.of(block.of(sum)), block.count);
                 if (!backward.sumFormat.isOrdered)
                   multiplyBy(tile, scale);
                 tile.store(strip.of(block.of(dquery)), block.count);
               });
  launch.finish("attention_backward_convert");
}

void attn::emitTermSums(Backward &backward, ArrayRef<StackedTerms> all) {
  ImplicitLocOpBuilder &host = backward.host;
  Launch launch = backward.createLaunch(KernelKind::RowPass);
  SmallVector<std::pair<DeviceTensor, DeviceTensor>, 0> tensors;
  int64_t strips = 0;
  for (auto [gradient, stack] : all) {
    DeviceTensor terms = launch.passTensor(stack, ATTN_RT_READ);
    tensors.emplace_back(terms, launch.passTensor(gradient, ATTN_RT_WRITE));
    strips += divideUp(tensors.back().second.columns, kStripColumns);
  }
  Expr layers = launch.passScalar(getSize(host, all.front().stack, 0))
                    .to(host.getI32Type());
  auto [batches, heads, rows] = countRows(host, all.front().gradient);
  launch.coverRows(batches, heads, rows, Launch::Order::FirstRowsFirst);
  // There are few rows, or they would not have been cut.
  launch.cutIntoPieces(rows.like(strips));

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  int64_t index = 0;
  for (auto &[terms, gradient] : tensors)
    forEachStrip(workgroup, gradient.columns, [&](Tile &sum, Strip strip) {
      when(equal(*block.piece, index++), [&] {
        std::unique_ptr<Tile> term = workgroup.createTile(strip.count);
        sum.fill(0);
        Carried carried;
        sum.addTo(carried);
        loop(layers.like(0), layers, carried, [&](Expr layer) {
          RowBlock ofLayer = block;
          ofLayer.piece = layer;
          Matrix source = ofLayer.of(terms);
          source.columns = gradient.columns;
          term->load(strip.of(source), block.count);
          sum.update(
              [&](Expr value, Element at) { return value + term->get(at); });
        });
        sum.store(strip.of(block.of(gradient)), block.count);
      });
    });
  launch.finish("attention_backward_sum");
}
