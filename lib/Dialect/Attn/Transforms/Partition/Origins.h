//===- Origins.h - The arguments that users know an op by -----------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ORIGINS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ORIGINS_H

#include "mlir/IR/Operation.h"

namespace mlir::attn {

/// The function's arguments that `op` reads, as `--shard` names them. An op
/// that only passes a tensor on stands for the one that computed it.
SmallVector<std::string, 0> nameArguments(Operation *op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_PARTITION_ORIGINS_H
