//===- Squares.h - The operands of mma.sync -------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_SQUARES_H
#define ATTN_LIB_KERNEL_NVIDIA_SQUARES_H

#include "Fragments.h"

namespace mlir::attn::nvidia {

/// Four registers, each of which holds 8 rows of 16 bytes across a warp.
using Squares = SmallVector<Value, 4>;

/// A place in a panel, as the sum of a warp's and a constant row and column.
struct Corner {
  Expr warpRow, warpColumn;
  int64_t row, column;
};

/// Loads 16 rows of 32 bytes as i32. With `transpose`, each square of 16-bit
/// elements is stored the other way round, and with `rowsFirst` the second
/// square lies below the first.
Squares loadSquares(const SharedPanel &panel, Expr lane, Corner corner,
                    bool transpose, bool rowsFirst);

/// Adds the product of four squares and two to the four f32 that a lane has of
/// 16 x 8. The squares have elements of the type `element`, and f32 means TF32.
void multiplyAddSquares(MutableArrayRef<Expr> sum, ArrayRef<Value> left,
                        ArrayRef<Value> right, Type element);

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_SQUARES_H
