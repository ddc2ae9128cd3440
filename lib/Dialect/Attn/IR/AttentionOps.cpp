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
  if (failed(verifyWhole(*this,
                         {getQuery(), getKey(), getValue(), getOut(), getLse()},
                         {Clause::DLse, Clause::WeightSums, Clause::Variant})))
    return failure();
  if ((getEightBitProducts() ||
       isE4M3(getQuery().getType().getElementType())) &&
      !isE4M3(getKey().getType().getElementType()))
    return emitOpError(
               "needs K and V of f8E4M3FN for eight-bit products, but got ")
           << getKey().getType().getElementType();
  if (!getMaxima())
    return success();
  if (getMaxima().getType() != getLse().getType())
    return emitOpError("expects its largest scores to have the type of lse, ")
           << getLse().getType() << ", but got " << getMaxima().getType();
  if (getMaskAttr() && getMaskAttr().isDilated())
    return emitOpError("cannot give its largest scores under a dilated mask");
  return success();
}

LogicalResult SdpaBackwardOp::verify() {
  if (failed(verifyWhole(*this,
                         {getQuery(), getKey(), getValue(), getOut(), getLse(),
                          getDout(), getDquery(), getDkey(), getDvalue()},
                         {Clause::WeightSums, Clause::Variant})))
    return failure();
  auto getTypes = [&](bool includesCaptures) {
    return llvm::map_to_vector(
        getDifferentiated(getClauses(), includesCaptures),
        [](const Differentiated &each) { return each.operand.getType(); });
  };
  SmallVector<Type> least = getTypes(false), most = getTypes(true);
  TypeRange given = getClauseGradients().getTypes();
  if (llvm::equal(given, least) || llvm::equal(given, most))
    return success();
  InFlightDiagnostic error =
      emitOpError("expects dV to be followed by the gradients of its bias "
                  "and sinks, (")
      << least << "), ";
  if (least != most)
    error << "or with those of its captures (" << most << "), ";
  return error << "but got (" << given << ")";
}

void SdpaOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getOut(), "out");
  setName(getLse(), "lse");
  if (getMaxima())
    setName(getMaxima(), "maxima");
}

void SdpaBackwardOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getDquery(), "dq");
  setName(getDkey(), "dk");
  setName(getDvalue(), "dv");
  // This may run on an op that is not verified.
  SmallVector<StringRef> names;
  if (ArrayAttr clauses = getClauseNamesAttr())
    for (Clause clause : {Clause::Bias, Clause::Sinks})
      if (llvm::is_contained(
              clauses, StringAttr::get(getContext(), attn::getName(clause))))
        names.push_back(attn::getName(clause));
  names.resize(getClauseGradients().size(), "capture");
  for (auto [gradient, name] : llvm::zip_equal(getClauseGradients(), names))
    setName(gradient, ("d" + name).str());
}
