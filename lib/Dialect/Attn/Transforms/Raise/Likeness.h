//===- Likeness.h - What looks like attention, however it is spelled ------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_LIKENESS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_LIKENESS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// A product of two activations, of which `weights` are some normalised
/// exponentials; or null.
linalg::LinalgOp findScoreProduct(Value weights);

/// Says that `product` stays for `reason`, and how much memory that takes.
void remarkOnScores(linalg::LinalgOp product, StringRef reason);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_LIKENESS_H
