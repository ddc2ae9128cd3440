//===- ScalarOps.h - What a kernel can compute on one element -------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SCALAROPS_H
#define ATTN_DIALECT_ATTN_IR_SCALAROPS_H

#include "mlir/IR/Operation.h"

namespace mlir::attn {

inline bool isNarrowReal(Type type) { return type.isF16() || type.isBF16(); }
inline bool isSupportedReal(Type type) {
  return isNarrowReal(type) || type.isF32() || type.isF64();
}
/// Whether sums of `narrow` numbers are kept in `wide`, and rounded at the end.
inline bool roundsTo(Type wide, Type narrow) {
  return wide.isF32() && isNarrowReal(narrow);
}

/// Whether a tensor in device memory may have elements of `type`.
bool isSupportedElement(Type type);

/// Rules A14 and A15 of `attn.sdpa`, which also hold in the body of an op of
/// `linalg` that is compiled.
LogicalResult verifyInlinable(Operation &op);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SCALAROPS_H
