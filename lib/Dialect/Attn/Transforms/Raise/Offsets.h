//===- Offsets.h - Slices at offsets that tensors hold --------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OFFSETS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OFFSETS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// JAX keeps every number in a tensor, a loop's counter too. Where one that is
/// read comes only from constants and scalars, this computes it from those.
void computeNumbersOnHost(func::FuncOp function);

/// Makes constant offsets static. The host cannot read a tensor, so a slice
/// whose offset depends on one becomes a lookup or a scatter.
void resolveOffsets(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OFFSETS_H
