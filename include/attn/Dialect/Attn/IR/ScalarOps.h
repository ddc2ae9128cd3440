//===- ScalarOps.h - What a kernel can compute on one element -------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SCALAROPS_H
#define ATTN_DIALECT_ATTN_IR_SCALAROPS_H

#include "mlir/IR/Operation.h"

namespace mlir::attn {

/// Whether a tensor in device memory may have elements of `type`.
bool isSupportedElement(Type type);

/// Rules A14 and A15 of `attn.sdpa`, which also hold in the body of an op of
/// `linalg` that is compiled.
LogicalResult verifyInlinable(Operation &op);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SCALAROPS_H
