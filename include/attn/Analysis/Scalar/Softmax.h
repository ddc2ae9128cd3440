//===- Softmax.h - What defines a partial softmax -------------------------===//

#ifndef ATTN_ANALYSIS_SCALAR_SOFTMAX_H
#define ATTN_ANALYSIS_SCALAR_SOFTMAX_H

#include "attn/Support/Expr.h"

#include <limits>

namespace mlir::attn {

/// Where a row's reference starts: from -inf, a row without a key would compute
/// -inf minus -inf. No score of `type` lies below this and above -inf.
inline double getLowestFinite(Type type) {
  return type.isF64() ? std::numeric_limits<double>::lowest()
                      : std::numeric_limits<float>::lowest();
}

/// Whether a factor keeps the order of the scores and -inf, even in f32. Only
/// then are references stored without it.
template <typename Real>
auto keepsOrder(Real factor) {
  return (1e-30 < factor) & (factor < 1e30);
}

inline Expr isFinite(Expr x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return (-kInfinity < x) & (x < kInfinity);
}

/// Whether a row's weights, if taken from this `lse` alone, would be noticeably
/// off; see `attn.local_weight_sums`.
inline Expr isCoarse(Expr lse) {
  constexpr double kLargestFine = 128;
  return ((lse < -kLargestFine) | (kLargestFine < lse)) & isFinite(lse);
}

/// The natural logarithm of a weight in such a row. `lse` may come from other
/// code and lie a rounding step below a score, so weights may exceed 1. They
/// stop where their sum could overflow.
inline Expr getLogWeight(Expr score, Expr lse) {
  constexpr double kLargest = 66;
  return minOrNaN(score - lse, kLargest);
}

/// What counts of the `dlse` of a query that is padding, which may be anything.
/// The query's `lse` is its sink, so a finite one is a gradient of that.
inline Expr getPaddingDlse(Expr dlse) {
  return select(isFinite(dlse), dlse, dlse.like(0));
}

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_SOFTMAX_H
