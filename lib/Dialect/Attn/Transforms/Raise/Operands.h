//===- Operands.h - Q, K and V among transposes and repeats ---------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H

#include "Tracer.h"

namespace mlir::attn {

/// K or V, from before it was transposed, scaled or repeated for each head.
struct StoredOperand {
  /// With `repeats`, a repeat of heads is undone too.
  StoredOperand(Indexed given, bool repeats);

  int64_t countHeads() const;

  Indexed element;
  /// The constant that the stored tensor was multiplied by.
  double factor = 1;
};

/// Gives `element` the dimensions `order`, with the extents `sizes`.
Value arrange(ImplicitLocOpBuilder &builder, const Indexed &element,
              ArrayRef<int64_t> order, ArrayRef<OpFoldResult> sizes);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_OPERANDS_H
