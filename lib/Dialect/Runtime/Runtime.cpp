//===- Runtime.cpp - The internal attn_rt dialect -------------------------===//

#include "attn/Dialect/Runtime/Runtime.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::attn;

#include "attn/Dialect/Runtime/RuntimeDialect.cpp.inc"

#define GET_OP_CLASSES
#include "attn/Dialect/Runtime/RuntimeOps.cpp.inc"

void rt::AttnRtDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "attn/Dialect/Runtime/RuntimeOps.cpp.inc"
      >();
}

Attribute rt::getDeviceMemorySpace(MLIRContext *context) {
  return gpu::AddressSpaceAttr::get(context, gpu::AddressSpace::Global);
}

bool rt::isDeviceBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer &&
         buffer.getMemorySpace() == getDeviceMemorySpace(type.getContext());
}

void rt::PermuteOp::build(OpBuilder &builder, OperationState &state,
                          Value source, ArrayRef<int64_t> order) {
  auto type = cast<ShapedType>(source.getType());
  SmallVector<int64_t> shape = applyPermutation(type.getShape(), order);
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer)
    return build(builder, state, type.clone(shape), source, order);
  auto [strides, offset] = buffer.getStridesAndOffset();
  auto layout = StridedLayoutAttr::get(builder.getContext(), offset,
                                       applyPermutation(strides, order));
  build(builder, state,
        MemRefType::get(shape, type.getElementType(), layout,
                        buffer.getMemorySpace()),
        source, order);
}

OpFoldResult rt::PermuteOp::fold(FoldAdaptor) {
  return isIdentityPermutation(getOrder()) && getType() == getSource().getType()
             ? getSource()
             : Value();
}

void rt::MatmulOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!hasPureBufferSemantics())
    return;
  for (OpOperand &operand : getOperation()->getOpOperands())
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
  effects.emplace_back(MemoryEffects::Write::get(), &getDestinationMutable());
}

LogicalResult rt::LaunchOp::verify() {
  size_t count = getBuffers().size();
  if (getAccess().size() != count || getRowAlignment().size() != count)
    return emitOpError("has ")
           << count << " buffers, but " << getAccess().size()
           << " accesses and " << getRowAlignment().size() << " row alignments";
  ArrayRef<int64_t> maps = getTensorMaps().value_or(ArrayRef<int64_t>());
  for (; !maps.empty(); maps = maps.drop_front(kTensorMapWords))
    if (maps.size() < kTensorMapWords || static_cast<size_t>(maps[0]) >= count)
      return emitOpError(
          "needs a buffer's number, rows and columns for each tensor map");
  return success();
}

Value rt::findAllocation(Value view) {
  Value root = memref::skipViewLikeOps(cast<MemrefValue>(view));
  return isa_and_present<memref::AllocOp, rt::BindOp, rt::ConstantOp, WaitOp>(
             root.getDefiningOp())
             ? root
             : nullptr;
}

bool rt::mayOverlap(Value a, Value b) {
  Value first = findAllocation(a), second = findAllocation(b);
  return !first || !second || first == second;
}
