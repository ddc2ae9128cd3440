//===- StepOps.cpp - Ops for attention in several steps -------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

bool attn::readsDestination(OpOperand &destination) {
  Operation *op = destination.getOwner();
  if (auto terms = dyn_cast<LocalSdpaTermsOp>(op))
    return terms.getAccumulate() ||
           (terms.getDquery() && &destination == terms.getDpsInitOperand(0));
  auto partial = dyn_cast<LocalSdpaPartialOp>(op);
  return isa<PutOp, PlaceOp, LocalUpdateCacheOp, LocalUpdatePagesOp,
             LocalScatterOp>(op) ||
         (partial && partial.getAccumulate());
}

/// `tensor` must have `shape`, with a static last extent, and the elements of
/// the scores of `model`.
static LogicalResult verifyWide(Operation *op, StringRef subject, Value tensor,
                                ArrayRef<int64_t> shape, Value model) {
  auto type = cast<ShapedType>(tensor.getType());
  auto expected =
      RankedTensorType::get(shape, getScoreType(getElementTypeOrSelf(model)));
  if (failed(verifyCompatibleShape(type, expected)) ||
      type.getShape().back() != shape.back() ||
      type.getElementType() != expected.getElementType())
    return op->emitOpError("expects ")
           << subject << " like " << expected << ", but got " << type;
  return success();
}

static SmallVector<int64_t> getShape(Value tensor) {
  return llvm::to_vector(cast<ShapedType>(tensor.getType()).getShape());
}

/// `model` has the batch size, the heads, the rows and the elements, and
/// `values` the head size.
static LogicalResult verifyPartial(Operation *op, Value partial, Value model,
                                   Value values, int64_t stack) {
  SmallVector<int64_t> shape = getShape(model);
  shape.back() = getPartialColumns(getShape(values).back());
  shape.insert(shape.begin(), stack);
  return verifyWide(op, "a partial softmax", partial, shape, model);
}

LogicalResult LocalSdpaPartialOp::verify() {
  return failure(
      failed(verifyLocalAttention(
          *this, {}, {Clause::DLse, Clause::Sinks, Clause::WeightSums})) ||
      failed(verifyPartial(*this, getPartial(), getQuery(), getValue(),
                           /*stack=*/1)));
}

LogicalResult LocalSdpaFinishOp::verify() {
  return failure(
      failed(verifyLocalAttention(*this, {getOut(), getLse()},
                                  {Clause::DLse, Clause::WeightSums})) ||
      failed(verifyPartial(*this, getPartial(), getQuery(), getValue(),
                           /*stack=*/1)));
}

LogicalResult MergeOp::verify() {
  // `out` meets the rules of Q.
  return failure(
      failed(verifyAttention(*this,
                             {getOut(), nullptr, nullptr, getOut(), getLse()},
                             getScaleAttr())) ||
      failed(verifyPartial(*this, getPartial(), getOut(), getOut(),
                           ShapedType::kDynamic)) ||
      (getSinks() && failed(verifyClause(*this, Clause::Sinks, getSinks(),
                                         getOut(), /*key=*/nullptr))));
}

static LogicalResult verifyStatistics(Operation *op, Value statistics,
                                      Value model) {
  SmallVector<int64_t> shape = getShape(model);
  shape.back() = kStatisticColumns;
  return verifyWide(op, "statistics", statistics, shape, model);
}

/// `sum` may be null. It has `columns` of its own, and the rows of `model`.
static LogicalResult verifySum(Operation *op, Value sum, Value model,
                               int64_t columns, bool isTiled = false) {
  if (!sum)
    return success();
  SmallVector<int64_t> shape = getShape(model);
  shape.back() = columns;
  if (isTiled && ShapedType::isStatic(shape[kRowDim]))
    shape[kRowDim] = llvm::alignTo(shape[kRowDim], kSumRowStep);
  auto buffer = dyn_cast<MemRefType>(sum.getType());
  if (isTiled && buffer && !buffer.getLayout().isIdentity())
    return op->emitOpError("expects a dense tiled sum, but got ") << buffer;
  return verifyWide(op, "a sum", sum, shape, model);
}

/// At least 1, also for a tensor without static columns, which is then refused.
static int64_t countColumns(Value tensor, int64_t step = 1) {
  SmallVector<int64_t> shape = getShape(tensor);
  return llvm::alignTo(shape.empty() ? 1 : std::max<int64_t>(shape.back(), 1),
                       step);
}

LogicalResult LocalStatisticsOp::verify() {
  return failure(
      failed(verifyOutputs(*this)) ||
      failed(verifyStatistics(*this, getStatistics(), getOut())) ||
      (getSum() &&
       failed(verifySum(*this, getSum(), getOut(),
                        countColumns(getSum(), kSumColumnStep), getTiled()))));
}

LogicalResult LocalSdpaTermsOp::verify() {
  if (failed(verifyLocalAttention(
          *this, {/*out=*/nullptr, /*lse=*/nullptr, getDout()}, Clause::DLse)))
    return failure();
  Type element = getElementTypeOrSelf(getQuery());
  if (getTiled() && !isNarrowReal(element))
    return emitOpError("cannot be tiled with elements of ") << element;
  if (getTiled() && !mayTileSum(*this))
    return emitOpError("cannot be tiled with offsets or with such wide heads");
  return failure(
      failed(verifyStatistics(*this, getStatistics(), getQuery())) ||
      failed(verifySum(*this, getDquery(), getQuery(),
                       countColumns(getQuery(), kSumColumnStep), getTiled())) ||
      failed(verifySum(*this, getDkey(), getKey(), countColumns(getKey()))) ||
      failed(
          verifySum(*this, getDvalue(), getValue(), countColumns(getValue()))));
}

LogicalResult FinishGradientOp::verify() {
  // The gradient meets the rules of Q.
  if (failed(verifyAttention(*this, getGradient(), getScaleAttr())) ||
      (getFactor() && failed(verifyClause(*this, Clause::Scale, getFactor(),
                                          getGradient(), /*key=*/nullptr))))
    return failure();
  bool isPadded =
      getTiled() || countColumns(getSum()) != countColumns(getGradient());
  return verifySum(*this, getSum(), getGradient(),
                   countColumns(getGradient(), isPadded ? kSumColumnStep : 1),
                   getTiled());
}

/// Rule R1. The gradient of a bias has a column for each key.
static LogicalResult verifyRows(Operation *op, Value rows,
                                bool mayBeBias = false) {
  auto type = cast<ShapedType>(rows.getType());
  int64_t rank = type.getRank();
  if (rank < kFeatureDim || rank > kPartialRank ||
      !(isSupportedReal(type.getElementType()) ||
        isEightBit(type.getElementType())) ||
      (rank > kFeatureDim + mayBeBias && type.isDynamicDim(rank - 1)) ||
      (rank == kPartialRank && type.getDimSize(0) != 1))
    return op->emitOpError(
               "expects a tensor like lse, Q or a partial softmax, but got ")
           << type;
  return success();
}

LogicalResult ZerosOp::verify() {
  return verifyRows(*this, getDestination(), /*mayBeBias=*/true);
}

/// Rules R1 and R2.
static LogicalResult verifyPair(Operation *op, Value source,
                                Value destination) {
  if (failed(verifyRows(op, source)) || failed(verifyRows(op, destination)))
    return failure();
  auto getKeptShape = [](Value rows) {
    SmallVector<int64_t> shape = getShape(rows);
    size_t stack = shape.size() == kPartialRank;
    shape[stack + kHeadDim] = shape[stack + kRowDim] = ShapedType::kDynamic;
    return shape;
  };
  Type from = getElementTypeOrSelf(source),
       to = getElementTypeOrSelf(destination);
  if (failed(verifyCompatibleShape(getKeptShape(source),
                                   getKeptShape(destination))) ||
      (from != to && from != getScoreType(to)))
    return op->emitOpError(
               "can only change heads and rows, and round f32, but moves ")
           << source.getType() << " to " << destination.getType();
  return success();
}

template <typename RowsOp>
static LogicalResult verifySubsetMove(RowsOp op) {
  if (op.getSources().empty() || op->getNumOperands() % 2 != 0)
    return op.emitOpError("expects a source, and a destination for each");
  SmallVector<int64_t> batches;
  for (auto [source, destination] :
       llvm::zip_equal(op.getSources(), op.getDestinations())) {
    if (failed(verifyPair(op, source, destination)))
      return failure();
    SmallVector<int64_t> shape = getShape(source);
    batches.push_back(shape[shape.size() == kPartialRank]);
  }
  if (failed(verifyCompatibleDims(batches)))
    return op.emitOpError("expects one batch size, but moves ")
           << op.getSources().getTypes();
  return success();
}

LogicalResult TakeOp::verify() { return verifySubsetMove(*this); }

LogicalResult PutOp::verify() { return verifySubsetMove(*this); }
