//===- AttentionVerifiers.cpp - Rules for attention's shapes --------------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
enum AttentionTensor : unsigned { Q, K, V, Out, Lse, DOut, DQ, DK, DV };

struct SharedExtent {
  StringLiteral name;
  AttentionDim dim;
  SmallVector<AttentionTensor> tensors;
};
} // namespace

static constexpr StringLiteral kTensorNames[] = {
    "Q", "K", "V", "out", "lse", "dout", "dQ", "dK", "dV"};

static LogicalResult verifyElements(Operation *op, ArrayRef<ShapedType> types,
                                    bool wideGradients) {
  Type element = types[Q].getElementType();
  if (!isSupportedReal(element))
    return op->emitOpError("expects f16, bf16, f32 or f64 elements, but Q has ")
           << element;
  Type wide = getScoreType(element);
  for (auto [tensor, type] : llvm::enumerate(types)) {
    if (!type ||
        (wideGradients && tensor >= DQ && type.getElementType() == wide))
      continue;
    Type expected = tensor == Lse ? wide : element;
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
    int64_t rank = tensor == Lse ? 3 : 4;
    if (type && type.getRank() != rank)
      return op->emitOpError("expects ")
             << kTensorNames[tensor] << " to have " << rank
             << " dimensions, but got " << type;
  }
  if (failed(verifyElements(op, types, wideGradients)))
    return failure();

  for (AttentionTensor tensor : {Q, K, V, Out, DOut, DQ, DK, DV}) {
    if (!types[tensor])
      continue;
    if (types[tensor].isDynamicDim(kFeatureDim))
      return op->emitOpError("needs a static head size, but ")
             << kTensorNames[tensor] << " is " << types[tensor];
    if (failed(verifyPositiveUpTo([&] { return op->emitOpError(); },
                                  "head size of " + kTensorNames[tensor],
                                  types[tensor].getDimSize(kFeatureDim),
                                  kMaxHeadSize)))
      return failure();
  }

  const SharedExtent extents[] = {
      {"batch size", kBatchDim, {Q, K, V, Out, Lse, DOut, DQ, DK, DV}},
      {"query heads", kHeadDim, {Q, Out, Lse, DOut, DQ}},
      {"K/V heads", kHeadDim, {K, V, DK, DV}},
      {"query length", kRowDim, {Q, Out, Lse, DOut, DQ}},
      {"key length", kRowDim, {K, V, DK, DV}},
      {"head size", kFeatureDim, {Q, K, DQ, DK}},
      {"head size", kFeatureDim, {V, Out, DOut, DV}}};
  for (const SharedExtent &extent : extents)
    if (failed(verifyAgreement(op, types, extent)))
      return failure();

  if (scale) {
    Type scoreType = getScoreType(types[Q].getElementType());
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
