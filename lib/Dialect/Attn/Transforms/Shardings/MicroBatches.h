//===- MicroBatches.h - Parts that one rank computes in turn ----*- C++ -*-===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_MICROBATCHES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_MICROBATCHES_H

#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// How many times the body of `function` runs in a call.
int64_t countMicroBatches(const Mesh &mesh, func::FuncOp function);

/// Reports what `local`, the partitioned body of `function`, cannot do for one
/// micro-batch at a time.
LogicalResult checkMicroBatches(const Mesh &mesh, func::FuncOp function,
                                Block &local);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_MICROBATCHES_H
