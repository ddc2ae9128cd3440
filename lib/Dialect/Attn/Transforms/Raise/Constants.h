//===- Constants.h - Constants that are functions of the indices ----------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONSTANTS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONSTANTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// A program may hold its positions or its mask as data. This computes a list
/// of evenly spaced integers, and a matrix with one number on a band of
/// diagonals and another elsewhere, from their indices.
void computeRegularConstants(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONSTANTS_H
