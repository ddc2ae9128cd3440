//===- Lanes.h - One loop of an op across the lanes of a vector -----------===//

#ifndef ATTN_LIB_KERNEL_OPS_LANES_H
#define ATTN_LIB_KERNEL_OPS_LANES_H

#include "Kernel/Core/Memory.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// The loop along an operand's contiguous dimension, as far as is known.
std::optional<unsigned> findContiguousLoop(linalg::GenericOp op,
                                           OpOperand *operand);

/// A reduction that lanes and threads can share, if it is the contiguous loop
/// of an input.
std::optional<unsigned> findSharedReduction(linalg::GenericOp op);

/// 0, 1, and so on, as a vector of i64.
Expr getLaneNumbers(ImplicitLocOpBuilder &builder, int64_t count);

/// These move the elements that are `stride` apart from `first` on, where
/// `mask` holds, which is in its first lanes. A load gives the type that the
/// `Inliner` computes in.
Expr loadStrided(Pointer first, Expr stride, Expr mask);
void storeStrided(Pointer first, Expr stride, Expr value, Expr mask);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_LANES_H
