//===- Runtime.cpp - The internal attn_rt dialect -------------------------===//

#include "attn/Dialect/Runtime/Runtime.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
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
