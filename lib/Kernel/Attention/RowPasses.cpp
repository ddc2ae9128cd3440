//===- RowPasses.cpp - The backward pass's small kernels ------------------===//

#include "Backward.h"

#include "Attention.h"
#include "Kernel/Core/Elementary.h"
#include "Softmax.h"
#include "attn/Analysis/Scalar/Softmax.h"

using namespace mlir;
using namespace mlir::attn;

static Launch createRowPass(KernelModule &kernels, ImplicitLocOpBuilder &host,
                            Value model) {
  return {kernels, host,
          KernelShape::withoutProducts(KernelKind::RowPass,
                                       getElementTypeOrSelf(model))};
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

OutputGradients::OutputGradients(Launch &launch, const Outputs &outputs)
    : workgroup(launch.getWorkgroup()),
      out(launch.passTensor(outputs.out, ATTN_RT_READ)),
      dout(launch.passTensor(outputs.dout, ATTN_RT_READ)),
      lse(launch.passTensor(outputs.lse, ATTN_RT_READ)),
      dlse(
          launch.passOptional(outputs.clauses.get(Clause::DLse), ATTN_RT_READ)),
      weightSums(launch.passOptional(outputs.clauses.get(Clause::WeightSums),
                                     ATTN_RT_READ)) {
  for (auto [array, clause] : {std::pair(&sinks, Clause::Sinks),
                               std::pair(&segments, Clause::QuerySegments)})
    if (Value buffer = outputs.clauses.get(clause))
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

void attn::emitPreparation(KernelModule &kernels, ImplicitLocOpBuilder &host,
                           const Outputs &outputs, Value statisticsBuffer,
                           Value querySum, const SumFormat &format) {
  Launch launch = createRowPass(kernels, host, outputs.out);
  OutputGradients in(launch, outputs);
  QueryStatistics statistics{
      launch.passTensor(statisticsBuffer, ATTN_RT_WRITE)};
  std::optional<DeviceTensor> sum =
      launch.passOptional(querySum, ATTN_RT_WRITE);
  launch.coverRowsOf(outputs.lse);
  RowBlock block = launch.getRowBlock();
  Workgroup &workgroup = launch.getWorkgroup();
  in.setRows(block);
  auto store = [&](Rows rows, const DeviceTensor &column) {
    workgroup.storeRows(std::move(rows), block.of(column), block.count);
  };

  // The part of `lse` that the offset stands for.
  Rows logSumExp = in.readLse();
  if (outputs.clauses.get(Clause::WeightSums)) {
    Rows shifts, allLost = in.computeLostLogarithms(logSumExp);
    for (auto [rest, lost] : llvm::zip_equal(logSumExp, allLost)) {
      Expr isShifted = isCoarse(rest);
      shifts.push_back(select(isShifted, rest, rest.like(0)));
      rest = select(isShifted, lost, rest);
    }
    store(shifts, statistics.get(Statistic::Shift));
  }
  store(llvm::map_to_vector(logSumExp, getOffset),
        statistics.get(Statistic::Offset));
  store(in.computeDeltas(), statistics.get(Statistic::Delta));

  if (format.isOrdered())
    store(getZeros(workgroup), statistics.getTurns());
  if (sum)
    forEachStrip(workgroup, sum->columns, [&](Tile &zeros, Strip strip) {
      zeros.fill(0);
      int64_t rowStep = format.getRowStep();
      zeros.store(strip.of(block.of(*sum)),
                  divideUp(block.count, rowStep) * rowStep);
    });
  launch.finish("attention_backward_prepare");
}

void attn::emitKernels(KernelModule &kernels, LocalStatisticsOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  emitPreparation(kernels, host, Outputs(op), op.getStatistics(), op.getSum(),
                  kernels.getBackend().getSumFormat(op.getTiled()));
}

void attn::emitConversion(KernelModule &kernels, ImplicitLocOpBuilder &host,
                          Value sumBuffer, const SumFormat &format, Scale scale,
                          Value destination) {
  Launch launch = createRowPass(kernels, host, destination);
  DeviceTensor sum = launch.passTensor(sumBuffer, ATTN_RT_READ);
  DeviceTensor gradient = launch.passTensor(destination, ATTN_RT_WRITE);
  Expr factor = ScaleOperand(launch, scale).pass(launch).whole;
  launch.coverRowsOf(destination);
  RowBlock block = launch.getRowBlock();
  forEachStrip(
      launch.getWorkgroup(), gradient.columns, [&](Tile &tile, Strip strip) {
        format.load(tile, block.of(sum), strip.first, strip.count, block.count);
        multiplyBy(tile, factor);
        tile.store(strip.of(block.of(gradient)), block.count);
      });
  launch.finish("attention_backward_convert");
}

void attn::emitKernels(KernelModule &kernels, FinishGradientOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  emitConversion(kernels, host, op.getSum(),
                 kernels.getBackend().getSumFormat(op.getTiled()),
                 {op.getScale().convertToDouble(), op.getFactor()},
                 op.getGradient());
}

void attn::emitTermSums(Backward &backward, ArrayRef<StackedTerms> all) {
  ImplicitLocOpBuilder &host = backward.host;
  Launch launch = backward.createLaunch(KernelKind::RowPass);
  SmallVector<std::pair<DeviceTensor, DeviceTensor>, 0> tensors;
  int64_t strips = 0;
  for (auto [gradient, stack] : all) {
    DeviceTensor terms = launch.passTensor(stack, ATTN_RT_READ);
    tensors.emplace_back(
        terms, launch.passTensor(gradient, backward.sums.getKeyAccess()));
    strips += divideUp(tensors.back().second.columns, kStripColumns);
  }
  Expr layers = launch.passScalar(getSize(host, all.front().stack, 0))
                    .to(host.getI32Type());
  launch.coverRowsOf(all.front().gradient);
  // There are few rows, or they would not have been cut.
  launch.cutIntoPieces(Expr::constant(host, host.getIndexType(), strips));

  Workgroup &workgroup = launch.getWorkgroup();
  RowBlock block = launch.getRowBlock();
  int64_t index = 0;
  for (auto &[terms, gradient] : tensors)
    forEachStrip(workgroup, gradient.columns, [&](Tile &sum, Strip strip) {
      when(equal(*block.piece, index++), [&] {
        std::unique_ptr<Tile> term = workgroup.createTile(strip.count);
        if (backward.sums.accumulatesKeys)
          sum.load(strip.of(block.of(gradient)), block.count);
        else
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
