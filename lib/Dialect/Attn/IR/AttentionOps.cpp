//===- AttentionOps.cpp - Verifiers of attention on whole tensors ---------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

FloatType attn::getScoreType(Type element) {
  if (element.isF64())
    return cast<FloatType>(element);
  return Float32Type::get(element.getContext());
}

/// `tensors` starts with Q and K.
static LogicalResult verifyHeads(Operation *op, ArrayRef<Value> tensors) {
  SmallVector<int64_t> heads;
  for (Value tensor : tensors) {
    if (!tensor)
      continue;
    heads.push_back(cast<ShapedType>(tensor.getType()).getDimSize(kHeadDim));
    if (ShapedType::isDynamic(heads.back()))
      return op->emitOpError("needs a static number of heads, but got ")
             << tensor.getType();
    if (failed(verifyPositiveUpTo([&] { return op->emitOpError(); },
                                  "number of heads", heads.back(), kMaxHeads)))
      return failure();
  }
  if (heads[0] % heads[1] != 0)
    return op->emitOpError("has ")
           << heads[0] << " query heads, which is not a multiple of its "
           << heads[1] << " K/V heads";
  return success();
}

static LogicalResult verifyDilatedLengths(AttentionOpInterface op) {
  int64_t queries = getExtent(op.getQuery(), kRowDim);
  int64_t keys = getExtent(op.getKey(), kRowDim);
  if (op.getMaskAttr() && op.getMaskAttr().isDilated() &&
      failed(verifyCompatibleDims({queries, keys})))
    return op.emitOpError("needs equal lengths for a dilated mask, but has ")
           << queries << " queries and " << keys << " keys";
  return success();
}

static LogicalResult verifyWhole(AttentionOpInterface op,
                                 ArrayRef<Value> tensors,
                                 ArrayRef<Clause> refused) {
  return failure(
      failed(verifyAttention(op, tensors, op.getScaleAttr())) ||
      failed(verifyHeads(op, tensors)) || failed(verifyDilatedLengths(op)) ||
      failed(verifyClauseNames(op, op.getClauseOperands(),
                               op.getClauseNamesAttr(), refused)) ||
      failed(verifyClauses(op, Variant(op), op.getQuery(), op.getKey())) ||
      failed(verifyStorage(op)));
}

static LogicalResult verifyBodies(AttentionOpInterface op) {
  Variant variant(op);
  return failure(failed(verifyOwnVariant(op, variant)) ||
                 failed(verifySignatures(op, variant, op.getQuery())));
}

LogicalResult SdpaOp::verifyRegions() { return verifyBodies(*this); }

LogicalResult SdpaBackwardOp::verifyRegions() { return verifyBodies(*this); }

static LogicalResult verifyStrategy(Operation *op, StrategyAttr strategy) {
  if (!strategy)
    return success();
  return verifyMeshAxes([&] { return op->emitOpError("strategy: "); }, op,
                        /*mesh=*/nullptr, strategy.getAxes());
}

LogicalResult SdpaOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyStrategy(*this, getStrategyAttr());
}

LogicalResult SdpaBackwardOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyStrategy(*this, getStrategyAttr());
}

LogicalResult SdpaOp::verify() {
  return verifyWhole(*this,
                     {getQuery(), getKey(), getValue(), getOut(), getLse()},
                     {Clause::DLse, Clause::WeightSums, Clause::Variant});
}

LogicalResult SdpaBackwardOp::verify() {
  if (failed(verifyWhole(*this,
                         {getQuery(), getKey(), getValue(), getOut(), getLse(),
                          getDout(), getDquery(), getDkey(), getDvalue()},
                         {Clause::WeightSums, Clause::Variant})))
    return failure();
  Clauses clauses = getClauses();
  auto expected =
      llvm::map_to_vector(getDifferentiated(clauses), [&](Clause clause) {
        return clauses.get(clause).getType();
      });
  if (!llvm::equal(getClauseGradients().getTypes(), expected))
    return emitOpError("expects dV to be followed by the gradients of its bias "
                       "and sinks, (")
           << expected << "), but got (" << getClauseGradients().getTypes()
           << ")";
  return success();
}

void SdpaOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getOut(), "out");
  setName(getLse(), "lse");
}

void SdpaBackwardOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getDquery(), "dq");
  setName(getDkey(), "dk");
  setName(getDvalue(), "dv");
  // This may run on an op that is not verified.
  for (Value gradient : getClauseGradients())
    if (auto type = dyn_cast<RankedTensorType>(gradient.getType()))
      setName(gradient, type.getRank() == 1 ? "dsinks" : "dbias");
}
