//===- Backward.cpp - Which kernels a backward op needs -------------------===//

#include "Backward.h"

#include "Attention.h"
#include "attn/Analysis/Scalar/Derivative.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;

BackwardInputs::BackwardInputs(Launch &launch, Backward &backward)
    : q(launch.passTensor(backward.q, ATTN_RT_READ)),
      k(launch.passTensor(backward.k, ATTN_RT_READ)),
      v(launch.passTensor(backward.v, ATTN_RT_READ)),
      dout(launch.passTensor(backward.dout, ATTN_RT_READ)),
      statistics{launch.passTensor(backward.statistics,
                                   backward.sumFormat.isOrdered
                                       ? ATTN_RT_READ | ATTN_RT_WRITE
                                       : ATTN_RT_READ)} {}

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

Value Backward::allocateStatistics() {
  attention.checkLengths(host);
  return allocatePerQuery(host, attention, QueryStatistics::kColumns);
}

static FailureOr<std::unique_ptr<Region>>
getScoreWithSlope(LocalSdpaBackwardOp op) {
  Block *score = Variant(op.getClauses()).score;
  if (!score || (!op.getDquery() && !op.getDkey()))
    return std::unique_ptr<Region>();
  return differentiate(*score);
}

LogicalResult attn::checkDifferentiable(LocalSdpaBackwardOp op) {
  return getScoreWithSlope(op);
}

void attn::emitKernels(KernelModule &kernels, LocalSdpaBackwardOp op) {
  ImplicitLocOpBuilder host(op.getLoc(), op);
  Backward backward(kernels, host, op);
  LocalAttention &attention = backward.attention;
  attention.scoreWithSlope = *getScoreWithSlope(op);
  attention.packMaskFor(kernels.getBackend());

  // Only the kernel for dK has dS already, and so saves work by also adding dQ.
  // To take turns, a block must know which others visit a tile.
  KernelShape shape = attention.getShape(KernelKind::KeyGradients);
  Value dquery = op.getDquery(), dkey = op.getDkey(), dvalue = op.getDvalue();
  Value querySum;
  shape.sumsQueries = true;
  std::optional<SumFormat> format = kernels.getBackend().getSumFormat(shape);
  bool isTemporary = false;
  if (dquery && dkey && format &&
      (format->isOrdered ? !attention.isSparse() : !op.getDeterministic())) {
    backward.sumFormat = *format;
    isTemporary =
        !format->isOrdered || shape.element != getScoreType(shape.element);
    int64_t columnStep = format->isOrdered ? 1 : SharedSum::kColumnStep;
    querySum = isTemporary
                   ? allocatePerQuery(host, attention,
                                      llvm::alignTo(shape.headSize, columnStep),
                                      format->rowStep)
                   : dquery;
  }

  emitPreparation(backward, querySum);
  shape.sumsQueries = querySum != nullptr;
  if (dkey && dvalue && !kernels.getBackend().fitsBothKeyGradients(shape))
    emitKeyGradients(backward, /*dkey=*/nullptr, std::exchange(dvalue, nullptr),
                     /*querySum=*/nullptr);
  if (dkey || dvalue)
    emitKeyGradients(backward, dkey, dvalue, querySum);
  if (isTemporary)
    emitQuerySumConversion(backward, querySum, dquery);
  else if (dquery && !querySum)
    emitQueryGradient(backward, dquery);

  if (isTemporary)
    memref::DeallocOp::create(host, querySum);
  memref::DeallocOp::create(host, backward.statistics);
}
