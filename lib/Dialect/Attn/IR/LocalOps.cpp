//===- LocalOps.cpp - Ops of one rank's program ---------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "attn/Dialect/Attn/IR/Intervals.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// Rule C4, and those of any split.
static LogicalResult verifyDecidedSplit(Operation *op, FlatSymbolRefAttr mesh,
                                        SplitAttr split) {
  if (split.isOpen())
    return op->emitOpError("needs a decided split, but got '?'");
  return verifySplit([&] { return op->emitOpError(); }, op, mesh, split);
}

/// Rules C1 and C7.
template <typename MoveOp>
static LogicalResult verifySameKind(MoveOp op, bool sums) {
  auto from = cast<ShapedType>(op.getSource().getType());
  auto to = cast<ShapedType>(op.getDestination().getType());
  Type element = from.getElementType();
  if (sums && !element.isBF16() && !element.isF32() && !element.isF64())
    return op.emitOpError("sums bf16, f32 or f64, not ") << element;
  bool rounds =
      sums && (element.isBF16() ? to.getElementType().isF32()
                                : roundsTo(element, to.getElementType()));
  if (from.getRank() != to.getRank() ||
      (element != to.getElementType() && !rounds))
    return op.emitOpError("cannot change the rank or element type, but moves ")
           << from << " to " << to;
  return success();
}

static LogicalResult verifyGroup(Operation *op, FlatSymbolRefAttr mesh,
                                 ArrayAttr names) {
  auto error = [&] { return op->emitOpError(); };
  auto axes = llvm::to_vector(names.getAsRange<StringAttr>());
  if (failed(verifyDistinctAxes(error, axes)))
    return failure();
  return verifyMeshAxes(error, op, mesh, axes);
}

/// Rules C1 to C3 for an op that changes `dims`.
template <typename MoveOp>
static LogicalResult verifyMove(MoveOp op, ArrayRef<uint64_t> dims,
                                bool sums = false) {
  if (failed(verifySameKind(op, sums)))
    return failure();
  ArrayRef from = cast<ShapedType>(op.getSource().getType()).getShape();
  ArrayRef to = cast<ShapedType>(op.getDestination().getType()).getShape();
  for (uint64_t dim : dims) {
    if (dim >= from.size())
      return op.emitOpError("names dimension ")
             << dim << " of a tensor with " << from.size();
    if (llvm::count(dims, dim) > 1)
      return op.emitOpError("names dimension ") << dim << " twice";
  }
  for (size_t dim : llvm::seq(from.size()))
    if (!llvm::is_contained(dims, dim) &&
        failed(verifyCompatibleDims({from[dim], to[dim]})))
      return op.emitOpError("must keep dimension ")
             << dim << ", but changes it from " << from[dim] << " to "
             << to[dim];
  return success();
}

LogicalResult PartOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyDecidedSplit(*this, getMeshAttr(), getSplit());
}

LogicalResult NeighborOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes());
}

LogicalResult NeededKeysOp::verify() {
  if (getGaps().has_value() != (getPart() != nullptr))
    return emitOpError("needs both 'gaps' and a part, or neither");
  return verifyLocalMask(*this, getMask());
}

LogicalResult IntervalsOp::verify() {
  if (getNumOperands() % 2 != 0)
    return emitOpError("needs as many starts as counts");
  return verifyPositiveUpTo([&] { return emitOpError(); },
                            "the number of intervals", getNumOperands() / 2,
                            kMaxIntervals);
}

LogicalResult ReachOp::verify() {
  return verifyLocalMask(*this, getMaskAttr());
}

LogicalResult BalancedPartOp::verify() {
  if (getNumResults() != 2 * kMaxIntervals)
    return emitOpError("gives ")
           << 2 * kMaxIntervals << " bounds, not " << getNumResults();
  return success();
}

LogicalResult LocalSliceOp::verify() { return verifyMove(*this, getDim()); }

LogicalResult AllGatherOp::verify() { return verifyMove(*this, getDim()); }

LogicalResult AllGatherOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyDecidedSplit(*this, getMeshAttr(), getSplit());
}

LogicalResult AllToAllOp::verify() {
  if (!getGatherSplit().hasSameAxesAs(getScatterSplit()))
    return emitOpError("needs two splits over the same axes, but got ")
           << getGatherSplit() << " and " << getScatterSplit();
  return verifyMove(*this, {getGatherDim(), getScatterDim()});
}

LogicalResult AllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  if (failed(verifyDecidedSplit(*this, getMeshAttr(), getGatherSplit())))
    return failure();
  return verifyDecidedSplit(*this, getMeshAttr(), getScatterSplit());
}

LogicalResult ReduceScatterOp::verify() {
  return verifyMove(*this, getDim(), /*sums=*/true);
}

LogicalResult ReduceScatterOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyDecidedSplit(*this, getMeshAttr(), getSplit());
}

LogicalResult AllReduceOp::verify() {
  return verifyMove(*this, /*dims=*/{}, /*sums=*/true);
}

LogicalResult AllReduceOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes());
}

LogicalResult ExchangeOp::verify() {
  bool kindSums = getKind() == ExchangeKind::ReduceScatter ||
                  getKind() == ExchangeKind::AllReduce;
  if (getKind() != ExchangeKind::SendRecv && kindSums != getSum())
    return emitOpError("of kind ")
           << stringifyExchangeKind(getKind())
           << (kindSums ? " needs" : " cannot have") << " 'sum'";
  return verifySameKind(*this, getSum());
}

LogicalResult ExchangeOp::verifyRegions() {
  Block &body = getBoxes().front();
  if (body.getNumArguments() != 1 || !body.getArgument(0).getType().isIndex())
    return emitOpError("expects a region that takes one index, but got (")
           << body.getArgumentTypes() << ")";
  auto yield = dyn_cast<YieldOp>(body.back());
  size_t expected = 2 * cast<ShapedType>(getSource().getType()).getRank();
  if (!yield || yield.getNumOperands() != expected ||
      !llvm::all_of(yield.getOperandTypes(), llvm::IsaPred<IndexSetType>))
    return emitOpError("expects its region to yield ")
           << expected << " index sets, but got ("
           << body.back().getOperandTypes() << ")";
  return success();
}

LogicalResult ExchangeOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes());
}

LogicalResult LocalSdpaOp::verify() {
  return verifyLocalAttention(*this, {getOut(), getLse()},
                              {Clause::DLse, Clause::WeightSums});
}

LogicalResult LocalSdpaBackwardOp::verify() {
  return verifyLocalAttention(
      *this,
      {getOut(), getLse(), getDout(), getDquery(), getDkey(), getDvalue()},
      /*refused=*/{});
}
