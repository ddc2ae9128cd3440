//===- Backward.cpp - Which kernels a backward op needs -------------------===//

#include "Backward.h"

#include "Attention.h"
#include "attn/Analysis/Scalar/Derivative.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

BackwardInputs::BackwardInputs(Launch &launch, Backward &backward)
    : q(launch.passTensor(backward.q, ATTN_RT_READ)),
      k(launch.passTensor(backward.k, ATTN_RT_READ)),
      v(launch.passTensor(backward.v, ATTN_RT_READ)),
      dout(launch.passTensor(backward.dout, ATTN_RT_READ)),
      statistics{launch.passTensor(backward.statistics,
                                   backward.sums.format.isOrdered()
                                       ? ATTN_RT_READ | ATTN_RT_WRITE
                                       : ATTN_RT_READ)} {}

SmallVector<Rows, 0> QueryStatistics::load(Workgroup &workgroup,
                                           const LocalAttention &attention,
                                           const QueryRows &rows) const {
  SmallVector<Rows, 0> all;
  for (Statistic statistic :
       {Statistic::Offset, Statistic::Delta, Statistic::Shift})
    if (statistic != Statistic::Shift || attention.shiftsScores())
      all.push_back(
          workgroup.loadRows(rows.of(get(statistic)), rows.block.count));
  return all;
}

StatisticColumns::StatisticColumns(Workgroup &workgroup,
                                   const LocalAttention &attention,
                                   const QueryStatistics &statistics,
                                   bool needsDeltas) {
  for (auto [statistic, isNeeded] :
       {std::pair(Statistic::Offset, true),
        std::pair(Statistic::Delta, needsDeltas),
        std::pair(Statistic::Shift, attention.shiftsScores())})
    columns.emplace_back(statistics.get(statistic),
                         isNeeded ? workgroup.createColumnValues() : nullptr);
}

void StatisticColumns::fetch(function_ref<Matrix(const DeviceTensor &)> getRows,
                             Expr rowCount) {
  for (auto &[source, values] : columns)
    if (values)
      values->fetch(getRows(source), rowCount);
}

/// A temporary with a row of `columns` for each query, and room for a multiple
/// of `rowStep` rows.
static Value allocatePerQuery(ImplicitLocOpBuilder &host,
                              const LocalAttention &attention, int64_t columns,
                              int64_t rowStep = 1) {
  auto count = [&](Value set) { return getCount(host, set); };
  return attention.allocateScores(
      host,
      {count(attention.batches), count(attention.heads),
       divideUp(count(attention.queries), rowStep) * rowStep},
      columns);
}

void Backward::allocateStatistics() {
  statistics = allocatePerQuery(host, attention, kStatisticColumns);
}

template <typename LocalOp>
static FailureOr<std::unique_ptr<Region>> getScoreWithSlope(LocalOp op) {
  Block *score = Variant(op.getClauses()).score;
  if (!score || (!op.getDquery() && !op.getDkey()))
    return std::unique_ptr<Region>();
  return differentiate(*score);
}

LogicalResult attn::checkDifferentiable(const Backend &backend,
                                        LocalAttentionOpInterface op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<LocalSdpaBackwardOp, LocalSdpaTermsOp>(
          [](auto backward) { return getScoreWithSlope(backward); })
      .Case([](LocalBiasBackwardOp bias) -> LogicalResult {
        if (bias.getClauses().get(Clause::KeyBlocks))
          return emitError(bias.getLoc(),
                           "a bias has no gradient under key_blocks");
        return success();
      })
      .Case([&](LocalCaptureBackwardOp capture) -> LogicalResult {
        if (capture.getDeterministic() && backend.isManyThreaded())
          return emitError(
              capture.getLoc(),
              "the gradient of a capture cannot be deterministic on a GPU");
        return differentiateReads(capture);
      })
      .Default(success());
}

namespace {
/// The kernels with products, for either op.
class Products {
public:
  template <typename LocalOp>
  Products(Backward &backward, LocalOp op)
      : backward(backward), dquery(op.getDquery()), dkey(op.getDkey()),
        dvalue(op.getDvalue()) {
    LocalAttention &attention = backward.attention;
    const Backend &backend = backward.kernels.getBackend();
    attention.scoreWithSlope = *getScoreWithSlope(op);
    attention.scanMaskFor(backend);
    shape = attention.getShape(KernelKind::KeyGradients);
    shape.sumsQueries = true;
    // Only the kernel for dK has dS already, and so saves work by also adding
    // dQ.
    shape.sumsQueries =
        dquery && dkey && !attention.gathers() && backend.hasSharedSum(shape) &&
        (backward.sums.format.isOrdered() || !op.getDeterministic());
  }

  /// Whether the kernel for dK adds to a sum of dQ.
  bool sumsQueries() const { return shape.sumsQueries; }
  void emit(Value querySum);

private:
  Backward &backward;
  Value dquery, dkey, dvalue;
  KernelShape shape;
};
} // namespace

void Products::emit(Value querySum) {
  if (dkey && dvalue &&
      !backward.kernels.getBackend().fitsBothKeyGradients(shape))
    emitKeyGradients(backward, /*dkey=*/nullptr, std::exchange(dvalue, nullptr),
                     /*querySum=*/nullptr);
  if (dkey || dvalue)
    emitKeyGradients(backward, dkey, dvalue,
                     sumsQueries() ? querySum : nullptr);
  if (dquery && !sumsQueries())
    emitQueryGradient(backward, dquery);
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaBackwardOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Type element = getElementTypeOrSelf(op.getQuery());
  const SumFormat &format = kernels.getBackend().getSumFormat(mayTileSum(op));
  Backward backward(kernels, host, op, {format});
  backward.allocateStatistics();
  Products products(backward, op);

  // An ordered sum is scaled as it grows, so in a wide type it is dQ itself.
  Value querySum = products.sumsQueries() ? op.getDquery() : nullptr;
  bool isTemporary = querySum && (!format.isOrdered() || isNarrowReal(element));
  if (isTemporary) {
    int64_t headSize = cast<MemRefType>(querySum.getType()).getShape().back();
    querySum = allocatePerQuery(
        host, backward.attention,
        llvm::alignTo(headSize, format.isOrdered() ? 1 : kSumColumnStep),
        format.getRowStep());
  }
  emitPreparation(kernels, host, Outputs(op), backward.statistics, querySum,
                  format);
  products.emit(querySum);
  if (isTemporary) {
    emitConversion(kernels, host, querySum, format,
                   format.isOrdered() ? Scale{1, nullptr, /*isFixed=*/true}
                                      : backward.attention.scale,
                   op.getDquery());
    memref::DeallocOp::create(host, querySum);
  }
  memref::DeallocOp::create(host, backward.statistics);
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaTermsOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  const SumFormat &format = kernels.getBackend().getSumFormat(op.getTiled());
  Backward backward(kernels, host, op,
                    {format, /*areTerms=*/true, op.getAccumulate()});
  backward.statistics = op.getStatistics();
  Products products(backward, op);
  // The turns are counted in the statistics, and start at 0 in each step.
  bool takesTurns = products.sumsQueries() && format.isOrdered();
  if (takesTurns) {
    backward.allocateStatistics();
    Value heads = op.getQueryHeads(), rows = op.getQueryRows();
    TakeOp::create(host, TypeRange(), op.getStatistics(), backward.statistics,
                   heads, rows, heads, rows);
  }
  products.emit(op.getDquery());
  if (takesTurns)
    memref::DeallocOp::create(host, backward.statistics);
}
