//===- RegionMasks.h - Windows that a where region spells -----------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_REGIONMASKS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_REGIONMASKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Moves each conjunct of a `where` region that means a window into the op's
/// mask, where it saves traffic too.
void raiseRegionMasks(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_REGIONMASKS_H
