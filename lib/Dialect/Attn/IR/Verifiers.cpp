//===- Verifiers.cpp - Checks that several verifiers share ----------------===//

#include "Verifiers.h"

#include "attn/Dialect/Attn/IR/Limits.h"
#include "attn/Dialect/Attn/IR/Mesh.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult attn::verifyPositiveUpTo(EmitErrorFn emitError,
                                       const Twine &subject, int64_t value,
                                       int64_t limit) {
  if (value < 1)
    return emitError() << subject << " must be positive, but is " << value;
  if (value > limit)
    return emitError() << subject << " is " << value << ", above the limit of "
                       << limit;
  return success();
}

LogicalResult attn::verifyDistinctAxes(EmitErrorFn emitError,
                                       ArrayRef<StringAttr> axes) {
  llvm::SmallDenseSet<StringAttr> seen;
  for (StringAttr axis : axes)
    if (!seen.insert(axis).second)
      return emitError() << "axis '" << axis.getValue() << "' is named twice";
  return success();
}

LogicalResult attn::verifyMeshAxes(EmitErrorFn emitError, Operation *user,
                                   FlatSymbolRefAttr symbol,
                                   ArrayRef<StringAttr> axes) {
  Mesh mesh = Mesh::of(user);
  if (symbol && symbol != mesh.getSymbol())
    return emitError() << "the module declares no mesh " << symbol;
  for (StringAttr axis : axes) {
    if (mesh.findAxis(axis))
      continue;
    InFlightDiagnostic error = emitError();
    error << "the mesh has no axis '" << axis.getValue() << "'; its axes are [";
    llvm::interleaveComma(mesh.getAxes(), error, [&](const Mesh::Axis &known) {
      error << known.name.getValue();
    });
    return error << "]";
  }
  return success();
}

LogicalResult attn::verifySplit(EmitErrorFn emitError, Operation *user,
                                FlatSymbolRefAttr mesh, SplitAttr split) {
  if (failed(verifyMeshAxes(emitError, user, mesh, split.getAxes())))
    return failure();
  if (split.getLayout() != Layout::Weighted)
    return success();
  size_t parts = Mesh::of(user).countParts(split.getAxes());
  if (split.getWeights().size() != parts)
    return emitError() << "expected " << parts
                       << " weights, one for each part, but got "
                       << split.getWeights().size();
  return success();
}

LogicalResult attn::verifyStage(EmitErrorFn emitError, Operation *user,
                                StageAttr stage) {
  if (!stage)
    return success();
  if (failed(verifyMeshAxes(emitError, user, nullptr, stage.getAxis())))
    return failure();
  Mesh mesh = Mesh::of(user);
  StringRef axis = stage.getAxis();
  if (!llvm::is_contained(llvm::make_pointer_range(mesh.getAxes()),
                          mesh.findAxis(stage.getAxis())))
    return emitError() << "a micro-batch cannot be a stage";
  int64_t size = mesh.countParts(stage.getAxis());
  if (stage.getIndex() < 0 || stage.getIndex() >= size)
    return emitError() << "there is no stage " << stage.getIndex()
                       << " among the " << size << " of axis '" << axis << "'";
  return success();
}

LogicalResult attn::verifySharding(EmitErrorFn emitError, Operation *user,
                                   Attribute attribute, Type type) {
  auto sharding = dyn_cast<ShardingAttr>(attribute);
  if (!sharding)
    return emitError() << "expected an #attn.sharding, but got " << attribute;
  // A partitioned function keeps its annotations when it is bufferized.
  auto tensor = dyn_cast<ShapedType>(type);
  if (!isa<RankedTensorType>(type) &&
      !(isa<MemRefType>(type) && user->hasAttr(AttnDialect::kPartitioned)))
    return emitError() << "only ranked tensors can be sharded, not " << type;
  if (static_cast<int64_t>(sharding.getSplits().size()) != tensor.getRank())
    return emitError() << "the sharding has " << sharding.getSplits().size()
                       << " dimensions, but " << type << " has "
                       << tensor.getRank();
  if (failed(verifyMeshAxes(emitError, user, sharding.getMesh(), {})) ||
      failed(verifyStage(emitError, user, sharding.getStage())))
    return failure();
  return success(llvm::all_of(sharding.getSplits(), [&](SplitAttr split) {
    return succeeded(verifySplit(emitError, user, sharding.getMesh(), split));
  }));
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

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
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element))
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
