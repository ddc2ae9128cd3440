//===- HiddenRows.h - Rows that a finite mask hides entirely --------------===//
//
// A very low finite number acts like -inf in a row that has some other score.
// In a row that has none, the softmax is even, and the result is the mean of V,
// whereas `attn.sdpa` gives zeros for a query without keys.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_HIDDENROWS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_HIDDENROWS_H

#include "Scores.h"

namespace mlir::attn {

enum class HiddenRows {
  /// Every row has a sink, or a key that no mask hides.
  None,
  /// The rows that have none give the mean of V.
  Even,
  /// The finite masks must stay part of the scores.
  Unknown,
};

/// For `scores` whose finite masks have become conditions. `extents` are by
/// coordinate.
HiddenRows findHiddenRows(Tracer &tracer, const Scores &scores, bool hasSinks,
                          ArrayRef<OpFoldResult> extents);

/// The `out` of `op`, but with the mean of V in the rows without a key.
Value fillHiddenRows(ImplicitLocOpBuilder &builder, SdpaOp op);
/// The dV of `op`, plus what arrives through those means.
Value addGradientOfMeans(ImplicitLocOpBuilder &builder, SdpaBackwardOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_HIDDENROWS_H
