//===- AttentionVerifiers.cpp - Rules for attention's shapes --------------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
struct SharedExtent {
  StringLiteral name;
  AttentionDim dim;
  SmallVector<AttentionTensor> tensors;
};
} // namespace

static constexpr StringLiteral kTensorNames[] = {
    "Q", "K", "V", "out", "lse", "dout", "dQ", "dK", "dV"};

bool attn::isForward(Operation *op) {
  return isa<SdpaOp, LocalSdpaOp, LocalSdpaPartialOp, LocalSdpaFinishOp>(op);
}

static LogicalResult verifyElements(Operation *op, ArrayRef<ShapedType> types,
                                    bool wideGradients) {
  Type element = types[kQuery].getElementType();
  if (isa<SdpaOp>(op) && isE4M3(element)) {
    element = types[kOut].getElementType();
    if (!isNarrowReal(element))
      return op->emitOpError("expects f16 or bf16 elements in out for a Q of ")
             << types[kQuery].getElementType() << ", but got " << element;
  }
  if (!isSupportedReal(element))
    return op->emitOpError("expects f16, bf16, f32 or f64 elements, but Q has ")
           << element;
  Type wide = getScoreType(element), stored = element;
  if (types[kKey] && isEightBit(types[kKey].getElementType()) &&
      !element.isF64()) {
    stored = types[kKey].getElementType();
    if (!isForward(op))
      return op->emitOpError("has no gradient for K and V of ") << stored;
  }
  for (auto [tensor, type] : llvm::enumerate(types)) {
    if (!type || tensor == kQuery ||
        (wideGradients && tensor >= kQueryGradient &&
         type.getElementType() == wide))
      continue;
    Type expected = tensor == kLse                       ? wide
                    : tensor == kKey || tensor == kValue ? stored
                                                         : element;
    if (type.getElementType() != expected)
      return op->emitOpError("expects ")
             << expected << " elements in " << kTensorNames[tensor]
             << ", but got " << types[tensor].getElementType();
  }
  return success();
}

static LogicalResult verifyAgreement(Operation *op, ArrayRef<ShapedType> types,
                                     const SharedExtent &extent) {
  std::optional<AttentionTensor> first;
  for (AttentionTensor tensor : extent.tensors) {
    if (!types[tensor] || types[tensor].isDynamicDim(extent.dim))
      continue;
    first = first.value_or(tensor);
    int64_t expected = types[*first].getDimSize(extent.dim);
    int64_t actual = types[tensor].getDimSize(extent.dim);
    if (actual != expected)
      return op->emitOpError("has ")
             << extent.name << " " << expected << " in " << kTensorNames[*first]
             << " but " << actual << " in " << kTensorNames[tensor];
  }
  return success();
}

LogicalResult attn::verifyAttention(Operation *op, ArrayRef<Value> tensors,
                                    FloatAttr scale, bool wideGradients) {
  SmallVector<ShapedType> types(std::size(kTensorNames));
  for (auto [type, tensor] : llvm::zip(types, tensors))
    if (tensor)
      type = cast<ShapedType>(tensor.getType());
  for (auto [tensor, type] : llvm::enumerate(types)) {
    int64_t rank = tensor == kLse ? 3 : 4;
    if (type && type.getRank() != rank)
      return op->emitOpError("expects ")
             << kTensorNames[tensor] << " to have " << rank
             << " dimensions, but got " << type;
  }
  if (failed(verifyElements(op, types, wideGradients)))
    return failure();

  for (AttentionTensor tensor :
       {kQuery, kKey, kValue, kOut, kOutGradient, kQueryGradient, kKeyGradient,
        kValueGradient}) {
    if (!types[tensor])
      continue;
    if (types[tensor].isDynamicDim(kFeatureDim))
      return op->emitOpError("needs a static head size, but ")
             << kTensorNames[tensor] << " is " << types[tensor];
    if (failed(verifyPositiveUpTo([&] { return op->emitOpError(); },
                                  "head size of " + kTensorNames[tensor],
                                  types[tensor].getDimSize(kFeatureDim),
                                  tensor <= kKey && isForward(op)
                                      ? kMaxForwardHeadSize
                                      : kMaxHeadSize)))
      return failure();
  }

  // The names of the clauses are not verified yet.
  auto attention = dyn_cast<AttentionOpInterface>(op);
  bool isPaged =
      attention && attention.getClauseNamesAttr() &&
      llvm::is_contained(
          attention.getClauseNamesAttr().getAsValueRange<StringAttr>(),
          getName(Clause::Pages));
  const SharedExtent extents[] = {
      isPaged ? SharedExtent{"batch size", kBatchDim, {kQuery, kOut, kLse}}
              : SharedExtent{"batch size",
                             kBatchDim,
                             {kQuery, kKey, kValue, kOut, kLse, kOutGradient,
                              kQueryGradient, kKeyGradient, kValueGradient}},
      {"number of pages", kBatchDim, {kKey, kValue}},
      {"query heads",
       kHeadDim,
       {kQuery, kOut, kLse, kOutGradient, kQueryGradient}},
      {"K/V heads", kHeadDim, {kKey, kValue, kKeyGradient, kValueGradient}},
      {"query length",
       kRowDim,
       {kQuery, kOut, kLse, kOutGradient, kQueryGradient}},
      {"key length", kRowDim, {kKey, kValue, kKeyGradient, kValueGradient}},
      {"head size", kFeatureDim, {kQuery, kKey, kQueryGradient, kKeyGradient}},
      {"head size", kFeatureDim, {kValue, kOut, kOutGradient, kValueGradient}}};
  for (const SharedExtent &extent : extents)
    if (failed(verifyAgreement(op, types, extent)))
      return failure();

  if (scale) {
    Type scoreType = getScoreType(types[kQuery].getElementType());
    double value = scale.getValueAsDouble();
    if (!FloatAttr::get(scoreType, value).getValue().isFinite())
      return op->emitOpError("expects a scale that is finite in ")
             << scoreType << ", but got " << value;
  }
  return success();
}

LogicalResult attn::verifyLocalMask(Operation *op, MaskAttr mask) {
  if (!mask || !mask.isDilated() ||
      (mask.getBranches().size() == 1 && mask.getBranches()[0].rate == 1))
    return success();
  return op->emitOpError("takes at most one branch, of dilation 1, but got ")
         << mask;
}

LogicalResult attn::verifyLocalAttention(LocalAttentionOpInterface op,
                                         ArrayRef<Value> later,
                                         ArrayRef<Clause> refused) {
  SmallVector<Value> tensors{op.getQuery(), op.getKey(), op.getValue()};
  llvm::append_range(tensors, later);
  if (failed(verifyLocalMask(op, op.getMaskAttr())) ||
      failed(verifyAttention(op, tensors, op.getScaleAttr(),
                             /*wideGradients=*/true)) ||
      failed(verifyClauseNames(op, op.getClauseOperands(),
                               op.getClauseNamesAttr(), refused)))
    return failure();
  Variant variant(op.getClauses());
  if (Value given = variant.clauses.get(Clause::Variant);
      given && !given.getDefiningOp<VariantOp>())
    return op.emitOpError("needs its variant from an attn.variant");
  return failure(
      failed(verifyClauses(op, variant, op.getQuery(), op.getKey())) ||
      failed(verifyStorage(op)) ||
      failed(verifySignatures(op, variant, op.getQuery())));
}
