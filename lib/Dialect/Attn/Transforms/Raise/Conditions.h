//===- Conditions.h - What a condition means, however it is spelled -------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONDITIONS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONDITIONS_H

#include "Tracer.h"

namespace mlir::attn {

/// The keys from `left` before a query to `right` after it. Either may be
/// `MaskAttr::kOpen`.
struct Window {
  int64_t left, right;
};

/// Where an i1 has the value `expected`, if that is a window. `extents` are by
/// coordinate.
std::optional<Window> findWindow(Tracer &tracer, Value condition, bool expected,
                                 ArrayRef<OpFoldResult> extents);

/// All that a scalar can be, which depends on nothing but a few i1s.
struct TruthTable {
  static std::optional<TruthTable> of(Tracer &tracer, Value scalar);

  /// Comparisons and elements of tensors.
  SmallVector<Value> inputs;
  /// Bit `k` of an index is the value of input `k`.
  SmallVector<Attribute> values;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONDITIONS_H
