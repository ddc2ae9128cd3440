//===- Unflatten.h - Undoes the flattening of batch dimensions ------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_UNFLATTEN_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_UNFLATTEN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Exporters collapse `[B, S, E]` to `[B S, E]` for a matmul, and `[B, H, S,
/// D]` to `[B H, S, D]`. No sharding of the flat dimension can stand for a
/// split of S or of H, so this gives such ops the dimensions back.
LogicalResult unflatten(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_UNFLATTEN_H
