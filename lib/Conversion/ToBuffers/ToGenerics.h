//===- ToGenerics.h - Every op around attention as a linalg.generic -------===//

#ifndef ATTN_LIB_CONVERSION_TOBUFFERS_TOGENERICS_H
#define ATTN_LIB_CONVERSION_TOBUFFERS_TOGENERICS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Turns what it can into generics, and moves each read of an element into the
/// generics that need it, since the host cannot read device memory.
LogicalResult convertToGenerics(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOBUFFERS_TOGENERICS_H
