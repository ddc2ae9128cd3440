//===- Verifiers.h - Checks that several verifiers share ------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H
#define ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H

#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

LogicalResult verifyPositiveUpTo(EmitErrorFn emitError, const Twine &subject,
                                 int64_t value, int64_t limit);

LogicalResult verifyDistinctAxes(EmitErrorFn emitError,
                                 ArrayRef<StringAttr> axes);

/// Rule S1 for `user`. A null `mesh` stands for that of the module.
LogicalResult verifyMeshAxes(EmitErrorFn emitError, Operation *user,
                             FlatSymbolRefAttr mesh, ArrayRef<StringAttr> axes);

/// Rules S1 and S6.
LogicalResult verifySplit(EmitErrorFn emitError, Operation *user,
                          FlatSymbolRefAttr mesh, SplitAttr split);

/// Rules S1, S3 and S6 for a sharding of a value of `type`.
LogicalResult verifySharding(EmitErrorFn emitError, Operation *user,
                             Attribute sharding, Type type);

/// Rules A1 to A3, A6 and A7 for Q, K, V, out, lse, dout, dlse, dQ, dK and dV.
/// Those after V may be null or left out. With `wideGradients`, the last
/// three may have the elements of lse.
LogicalResult verifyAttention(Operation *op, ArrayRef<Value> tensors,
                              FloatAttr scale, bool wideGradients = false);

/// `mask` may be null.
LogicalResult verifyLocalMask(Operation *op, MaskAttr mask);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_IR_VERIFIERS_H
