//===- StridedSum.h - Adding strided tensors in a fixed order ---*- C++ -*-===//
//
// The GPU's sum kernel includes this file, so it is free of the C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LAYOUT_STRIDEDSUM_H
#define ATTN_RUNTIME_LAYOUT_STRIDEDSUM_H

#include "Layout/LoopNest.h"
#include "Layout/Rounding.h"

namespace attn::runtime {

/// The terms of a sum, in order: a series of tensors with one layout that lie
/// `step` bytes apart, among which may be a single one with its own layout.
struct Terms {
  static constexpr int64_t noSingle = INT64_MAX;

  int64_t count = 0; ///< With the single one.
  int64_t singleIndex = noSingle;
  int64_t step = 0; ///< A multiple of 16.
  /// What they are added to. Only the negative zero changes no value.
  float initial = -0.0F;
};

/// Adds terms element by element, and rounds each sum once.
struct StridedSum : LoopNest<3> {
  enum Operand { Single, Series, Destination };

  uint64_t locateTerm(const Place &place, int64_t term) const {
    uint64_t single = place.addresses[Single];
    uint64_t ofSeries = place.addresses[Series] +
                        (term - (term > terms.singleIndex)) * terms.step;
    return term == terms.singleIndex ? single : ofSeries;
  }

  /// Whether a term has elements of bf16, and not those of the sums.
  bool isNarrow(int64_t term) const {
    return (term == terms.singleIndex ? itemBytes[Single]
                                      : itemBytes[Series]) == sizeof(uint16_t);
  }

  /// Calls `visit` with a value of the type in which sums accumulate and a
  /// function that rounds one to the destination's type.
  template <typename Visit>
  void dispatch(Visit visit) const {
    if (destinationType == ATTN_F64)
      visit(double(), [](double sum) { return sum; });
    else if (destinationType == ATTN_F32)
      visit(float(), [](float sum) { return sum; });
    else if (destinationType == ATTN_F16)
      visit(float(), [](float sum) { return roundToF16(sum); });
    else
      visit(float(), [](float sum) { return roundToBF16(sum); });
  }

  /// Computes the elements from `begin` up to `end`.
  void runOnHost(int64_t begin, int64_t end) const;

  Terms terms;
  attn_element_type destinationType;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_STRIDEDSUM_H
