//===- Conditions.h - What a condition means, however it is spelled -------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONDITIONS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_CONDITIONS_H

#include "Tracer.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// The keys from `left` before a query to `right` after it. Either may be
/// `MaskAttr::kOpen`.
struct Window {
  void narrowTo(Window other);
  /// Null if both sides are open.
  MaskAttr getMask(MLIRContext *context) const;

  int64_t left = MaskAttr::kOpen, right = MaskAttr::kOpen;
};

/// Two arguments of a region of scalar ops, and their extents, which may be
/// dynamic.
struct PairSpace {
  Value query, key;
  int64_t queries, keys;
};

/// Where an i1 of that region has the value `expected`, if that is a window.
std::optional<Window> findWindow(const PairSpace &pairs, Value condition,
                                 bool expected);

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
