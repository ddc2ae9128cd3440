//===- Respell.h - Ops of exporters, in terms that have rules -------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Turns padding that may be negative into a slice and padding that is not. It
/// must precede folding, which takes a pad that keeps its shape for no pad.
void cropBeforePadding(func::FuncOp function);

/// Makes equal extents one value, `tensor.reshape` a collapse and an expansion,
/// and a broadcast by `tensor.extract` one by an indexing map. Drops the
/// checks, slices and reshapes that then do nothing.
void respell(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H
