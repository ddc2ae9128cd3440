//===- Quantization.h - Rounding the rows of a cache ----------------------===//

#ifndef ATTN_ANALYSIS_SCALAR_QUANTIZATION_H
#define ATTN_ANALYSIS_SCALAR_QUANTIZATION_H

#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "attn/Support/Expr.h"

namespace mlir::attn {

/// The magnitude at which a number saturates in `stored`, which has eight bits.
inline double getLargestCode(Type stored) { return isE4M3(stored) ? 448 : 127; }

/// The least scale that a token gets.
constexpr double kMinTokenScale = 1e-6;

/// Brings an f32 into the range of `stored`. An integer has 0 for NaN.
inline Expr limitToCodes(Expr value, Type stored) {
  double limit = getLargestCode(stored);
  Expr limited = select(value < -limit, value.like(-limit),
                        select(limit < value, value.like(limit), value));
  return isE4M3(stored) ? limited
                        : select(equal(value, value), limited, value.like(0));
}

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_QUANTIZATION_H
