//===- StepOps.cpp - Ops for attention in several steps -------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

bool attn::readsDestination(Operation *op) {
  auto partial = dyn_cast<LocalSdpaPartialOp>(op);
  return isa<PutOp, PlaceOp, LocalUpdateCacheOp>(op) ||
         (partial && partial.getAccumulate());
}

/// `model` has the batch size, the heads and the rows, and `values` the head
/// size and the elements.
static LogicalResult verifyPartial(Operation *op, Value partial, Value model,
                                   Value values, int64_t stack) {
  auto type = cast<ShapedType>(partial.getType());
  auto valueType = cast<ShapedType>(values.getType());
  SmallVector<int64_t> shape{stack};
  llvm::append_range(shape,
                     cast<ShapedType>(model.getType()).getShape().drop_back());
  shape.push_back(getPartialColumns(valueType.getDimSize(kFeatureDim)));
  auto expected =
      RankedTensorType::get(shape, getScoreType(valueType.getElementType()));
  if (failed(verifyCompatibleShape(type, expected)) ||
      type.getShape().back() != shape.back() ||
      type.getElementType() != expected.getElementType())
    return op->emitOpError("expects a partial softmax like ")
           << expected << ", but got " << type;
  return success();
}

LogicalResult LocalSdpaPartialOp::verify() {
  return failure(
      failed(verifyLocalAttention(
          *this, {}, {Clause::DLse, Clause::Sinks, Clause::WeightSums})) ||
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

/// Rule R1. The gradient of a bias has a column for each key.
static LogicalResult verifyRows(Operation *op, Value rows,
                                bool mayBeBias = false) {
  auto type = cast<ShapedType>(rows.getType());
  int64_t rank = type.getRank();
  if (rank < kFeatureDim || rank > kPartialRank ||
      !isSupportedReal(type.getElementType()) ||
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

template <typename RowsOp>
static LogicalResult verifySubsetMove(RowsOp op) {
  if (failed(verifyRows(op, op.getSource())) ||
      failed(verifyRows(op, op.getDestination())))
    return failure();
  auto getKeptShape = [](Value rows) {
    auto shape = llvm::to_vector(cast<ShapedType>(rows.getType()).getShape());
    size_t stack = shape.size() == kPartialRank;
    shape[stack + kHeadDim] = shape[stack + kRowDim] = ShapedType::kDynamic;
    return shape;
  };
  Type from = getElementTypeOrSelf(op.getSource());
  Type to = getElementTypeOrSelf(op.getDestination());
  if (failed(verifyCompatibleShape(getKeptShape(op.getSource()),
                                   getKeptShape(op.getDestination()))) ||
      (from != to && from != getScoreType(to)))
    return op.emitOpError(
               "can only change heads and rows, and round f32, but moves ")
           << op.getSource().getType() << " to "
           << op.getDestination().getType();
  return success();
}

LogicalResult TakeOp::verify() { return verifySubsetMove(*this); }

LogicalResult PutOp::verify() { return verifySubsetMove(*this); }
