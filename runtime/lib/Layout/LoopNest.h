//===- LoopNest.h - Walking several strided operands at once ----*- C++ -*-===//
//
// The GPU's kernels include this file, so it is free of the C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LAYOUT_LOOPNEST_H
#define ATTN_RUNTIME_LAYOUT_LOOPNEST_H

#include "attn/abi.h"

namespace attn::runtime {

/// Visits a run of items, which are consecutive in each of the `N` operands, at
/// each point of a nest of loops. The last operand is the one that is written.
template <int N>
struct LoopNest {
  /// An exchange needs up to three loops for each dimension of its tensor.
  static constexpr int maxLoops = 3 * ATTN_MAX_DIMS;

  struct Loop {
    int64_t count;
    int64_t strides[N]; ///< In bytes.
  };

  /// Where an item is in each operand.
  struct Place {
    uint64_t addresses[N];
  };

  /// Returns the nest over the first element of each view.
  static LoopNest at(const attn_rt_view (&views)[N]);

  /// Returns the nest over views of one shape, which is not empty.
  static LoopNest over(const attn_rt_view (&views)[N]);

  void addLoop(const Loop &loop);

  /// Orders the loops so that writes are near each other, and fuses those that
  /// continue the run or another loop.
  void coalesce();

  int64_t getItemCount() const;

  /// Whether the runs divide into groups of `items`, a power of two, that are
  /// aligned to their size in every operand.
  bool isAligned(int64_t items) const;

  /// Moves `place` to a later run of the nest whose loops start at `first`.
  static void advance(Place &place, uint64_t runs, const Loop *loops,
                      int first) {
    // Walking a pointer would make each GPU thread copy the loops to its stack.
    for (int depth = first; runs != 0; ++depth) {
      const Loop &loop = loops[depth];
      for (int operand = 0; operand < N; ++operand)
        place.addresses[operand] += runs % loop.count * loop.strides[operand];
      runs /= loop.count;
    }
  }

  Place locate(uint64_t item) const {
    Place place = start;
    for (int operand = 0; operand < N; ++operand)
      place.addresses[operand] += item % runItems * itemBytes[operand];
    advance(place, item / runItems, loops, /*first=*/0);
    return place;
  }

  Place start = {};
  int64_t itemBytes[N] = {};
  int64_t runItems = 1;
  int64_t loopCount = 0;
  Loop loops[maxLoops] = {}; ///< Innermost first.
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_LOOPNEST_H
