//===- VariantOps.cpp - Local ops for the variants of attention -----------===//

#include "Verifiers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult VariantOp::verifyRegions() {
  return verifyOwnVariant(*this, Variant(Clauses(), *this));
}

/// Each extent is that of `shape` or 1, and the elements are those of Q or lse.
static LogicalResult verifyGradient(Operation *op, Value gradient, Value query,
                                    ArrayRef<int64_t> shape) {
  auto type = cast<ShapedType>(gradient.getType());
  Type element = getElementTypeOrSelf(query);
  auto suits = [](int64_t extent, int64_t expected) {
    return extent == 1 || succeeded(verifyCompatibleDims({extent, expected}));
  };
  if (!llvm::equal(type.getShape(), shape, suits) ||
      (type.getElementType() != element &&
       type.getElementType() != getScoreType(element)))
    return op->emitOpError("expects the gradient of a bias like ")
           << RankedTensorType::get(shape, element) << ", but got " << type;
  return success();
}

static SmallVector<int64_t> getScoreShape(Value query, int64_t keys) {
  auto shape = llvm::to_vector(cast<ShapedType>(query.getType()).getShape());
  shape.back() = keys;
  return shape;
}

LogicalResult LocalWeightSumsOp::verify() {
  return failure(failed(verifyLocalAttention(*this, {/*out=*/nullptr, getLse()},
                                             Clause::WeightSums)) ||
                 failed(verifyClause(*this, Clause::WeightSums, getSums(),
                                     getQuery(), getKey())));
}

LogicalResult LocalBiasBackwardOp::verify() {
  if (failed(verifyLocalAttention(*this, {getOut(), getLse(), getDout()},
                                  /*refused=*/{})))
    return failure();
  int64_t keys = cast<ShapedType>(getKey().getType()).getDimSize(kRowDim);
  auto type = cast<ShapedType>(getDbias().getType());
  if (failed(verifyGradient(*this, getDbias(), getQuery(),
                            getScoreShape(getQuery(), keys))))
    return failure();
  if (failed(verifyCompatibleDims({type.getShape().back(), keys})))
    return emitOpError("expects a column for each key, but got ") << type;
  return success();
}

LogicalResult LocalCaptureBackwardOp::verify() {
  if (failed(verifyLocalAttention(*this, {getOut(), getLse(), getDout()},
                                  /*refused=*/{})))
    return failure();
  SmallVector<Value> captures = getClauses().getCaptures();
  if (getCapture() >= captures.size())
    return emitOpError("has no capture ") << getCapture();
  Type type = getGradient().getType(), element = getElementTypeOrSelf(type);
  if (failed(verifyCompatibleShape(type, captures[getCapture()].getType())) ||
      !isa<FloatType>(element) || isEightBit(element) ||
      !isSupportedElement(element))
    return emitOpError("expects the gradient of ")
           << captures[getCapture()].getType() << ", but got " << type;
  return success();
}

LogicalResult LocalRowBackwardOp::verify() {
  if (failed(verifyOutputs(*this)))
    return failure();
  if (cast<ShapedType>(getGradient().getType()).getRank() != 1)
    return verifyGradient(*this, getGradient(), getOut(),
                          getScoreShape(getOut(), 1));
  if (!getClauses().get(Clause::Sinks))
    return emitOpError("needs the sinks for their gradient");
  return verifyClause(*this, Clause::Sinks, getGradient(), getOut(),
                      /*key=*/nullptr);
}

/// Rules P1 and P2.
template <typename ElementsOp>
static LogicalResult verifyElementMove(ElementsOp op) {
  auto from = cast<ShapedType>(op.getSource().getType());
  auto to = cast<ShapedType>(op.getDestination().getType());
  ArrayRef<int64_t> dims = op.getDims();
  if (from.getRank() != to.getRank() || from.getRank() < 1 ||
      from.getRank() > kPairDimCount)
    return op.emitOpError("expects one rank from 1 to 4, but moves ")
           << from << " to " << to;
  if (op->getNumOperands() != 2 + 2 * dims.size() ||
      std::ranges::adjacent_find(dims, std::greater_equal()) != dims.end() ||
      (!dims.empty() && (dims.front() < 0 || dims.back() >= from.getRank())))
    return op.emitOpError("expects ascending dimensions of ")
           << from << ", with two sets for each";

  Type element = from.getElementType();
  bool keepsExtents = llvm::all_of(llvm::seq(from.getRank()), [&](int64_t dim) {
    return llvm::is_contained(dims, dim) ||
           succeeded(verifyCompatibleDims(
               {from.getDimSize(dim), to.getDimSize(dim)}));
  });
  bool rounds = isa<PickOp>(*op) && roundsTo(element, to.getElementType());
  if (!keepsExtents || !isSupportedElement(element) ||
      (element != to.getElementType() && !rounds))
    return op.emitOpError("cannot move ") << from << " to " << to;
  return success();
}

LogicalResult PickOp::verify() { return verifyElementMove(*this); }

LogicalResult PlaceOp::verify() { return verifyElementMove(*this); }
