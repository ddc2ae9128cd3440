//===- Calls.h - Calls on whole tensors -----------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_CALLS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_CALLS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::attn {

/// Inlines the calls in each function that has, or reaches, something to
/// partition, and with `inAll` in each public one. A layer can then be split
/// differently at each call.
LogicalResult inlineCalls(ModuleOp module, bool inAll = false);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_CALLS_H
