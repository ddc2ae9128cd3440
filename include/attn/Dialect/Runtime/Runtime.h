//===- Runtime.h - The internal attn_rt dialect ---------------------------===//

#ifndef ATTN_DIALECT_RUNTIME_RUNTIME_H
#define ATTN_DIALECT_RUNTIME_RUNTIME_H

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "attn/Dialect/Runtime/RuntimeDialect.h.inc"

#define GET_OP_CLASSES
#include "attn/Dialect/Runtime/RuntimeOps.h.inc"

namespace mlir::attn::rt {

/// Of an `attn_rt_tensor_map`.
constexpr size_t kTensorMapWords = 3;

/// The memory space of tensor data on every target. Only kernels and the
/// runtime may touch it.
Attribute getDeviceMemorySpace(MLIRContext *context);

bool isDeviceBuffer(Type type);

/// What `view` is a view of, or null if it may be any buffer.
Value findAllocation(Value view);
bool mayOverlap(Value a, Value b);

void registerBufferizationModels(DialectRegistry &registry);

} // namespace mlir::attn::rt

#endif // ATTN_DIALECT_RUNTIME_RUNTIME_H
