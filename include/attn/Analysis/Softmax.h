//===- Softmax.h - What defines a partial softmax -------------------------===//

#ifndef ATTN_ANALYSIS_SOFTMAX_H
#define ATTN_ANALYSIS_SOFTMAX_H

#include "mlir/IR/Types.h"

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
inline bool keepsOrder(double factor) {
  return factor > 1e-30 && factor < 1e30;
}

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SOFTMAX_H
