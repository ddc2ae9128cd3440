//===- Assertions.h - Checks for what a body leaves undefined -------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ASSERTIONS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ASSERTIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// In the bodies of ops on whole tensors, adds a `cf.assert` for each read
/// that may leave its tensor and each integer division that may be by zero.
///
/// Exporters compute both arms of a `select`, as in
///
///     select(label == -100, 0, logits[row, label])
///
/// so an assertion only fails if the undefined value is yielded.
void assertResultsAreDefined(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ASSERTIONS_H
