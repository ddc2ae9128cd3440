//===- Raiser.h - One attempt to raise a product --------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RAISER_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RAISER_H

#include "Coordinates.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

using Products = SmallVector<Operation *>;

/// Replaces the uses of `op`, whose operand `side` may be weights, with
/// `attn.sdpa`, and returns the products of its backward pass. The error says
/// why it did not. What it then leaves is dead.
llvm::Expected<Products> raiseProduct(linalg::LinalgOp op, unsigned side,
                                      const Coordinates &coordinates);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_RAISER_H
