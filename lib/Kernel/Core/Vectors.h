//===- Vectors.h - Moving the lanes of vectors ----------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_VECTORS_H
#define ATTN_LIB_KERNEL_CORE_VECTORS_H

#include "attn/Support/Control.h"

namespace mlir::attn {

int64_t countLanes(Expr vector);

/// The i32s from 0 on.
Expr numberLanes(ImplicitLocOpBuilder &builder, int64_t lanes);

/// The lanes of `second` are numbered after those of `first`.
Expr shuffleLanes(Expr first, Expr second, ArrayRef<int64_t> lanes);
Expr reverseLanes(Expr vector);

/// Drops lanes, or adds ones that are 0.
Expr resize(Expr vector, int64_t lanes);

/// The same bits as a vector of other elements.
Expr reinterpret(Expr vector, Type element);

/// Transposes as many vectors as they have lanes.
void transpose(MutableArrayRef<Expr> square);

/// Of such a square, gives the sum of each vector in the lane of its number.
Expr addEach(MutableArrayRef<Expr> square);

/// A scalar.
Expr foldLanes(Expr vector, function_ref<Expr(Expr, Expr)> combine);

/// Like `Expr::to`, whose choice of a NaN in bf16 LLVM makes lane by lane.
Expr roundTo(Expr values, Type element);

/// Calls `onRun` with the lowest of `offsets` if they rise or fall in steps
/// of 1.
void branchOnOrder(Expr offsets, const Carried &carried,
                   function_ref<void(Expr lowest, bool rises)> onRun,
                   function_ref<void()> otherwise);

/// An i1: whether all lanes are equal.
inline Expr areAllEqual(Expr a, Expr b) {
  return (equal(a, b) ^ 1).inAnyLane() ^ 1;
}

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_VECTORS_H
