//===- Folds.h - Scans and scatters, as exporters spell them --------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_FOLDS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_FOLDS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// JAX's `cumsum` is a sum over a window of the padded line for each element,
/// which takes quadratic time. This makes it `attn.scan`. It also spells the
/// zeros that a scatter adds to as a splat, which its sharding rule looks for.
void raiseFolds(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_FOLDS_H
