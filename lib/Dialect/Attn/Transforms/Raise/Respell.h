//===- Respell.h - Ops of exporters, in terms that have rules -------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Turns `tensor.reshape` into a collapse and an expansion, and padding that
/// may be negative into a slice and padding that is not. It must precede
/// folding, which takes a pad that keeps its shape for no pad.
void respell(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RESPELL_H
