//===- ScalarOps.h - What a kernel can compute on one element -------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SCALAROPS_H
#define ATTN_DIALECT_ATTN_IR_SCALAROPS_H

#include "mlir/IR/BuiltinTypes.h"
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

inline bool isE4M3(Type type) { return isa<Float8E4M3FNType>(type); }
/// Whether a cache may store its rows in `type`, to be widened when read.
inline bool isEightBit(Type type) {
  return isE4M3(type) || type.isSignlessInteger(8);
}

/// Whether a tensor in device memory may have elements of `type`.
bool isSupportedElement(Type type);

/// Rules A14 and A15 of `attn.sdpa`, which also hold in the body of an op of
/// `linalg` that is compiled.
LogicalResult verifyInlinable(Operation &op);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SCALAROPS_H
