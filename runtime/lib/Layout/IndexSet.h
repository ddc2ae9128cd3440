//===- IndexSet.h - Intersecting index sets in closed form ------*- C++ -*-===//
//
// One rank holds `striped 2` positions and another wants a range:
//
//   position   0 1 2 3 4 5 6 7 8 9
//   held       0 1 . . 2 3 . . 4 5
//   wanted     . 0 1 2 3 4 5 6 7 8
//   packed     . 0 . . 1 2 . . 3 4
//
// Each common position has three indices: where it is held, where it is
// wanted, and where it travels in a message. The intersection is a list of
// pieces in which all three are affine. Here there are two, position 1 and two
// repeats of a pair, and there would be no more if the sets went on for long.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LAYOUT_INDEXSET_H
#define ATTN_RUNTIME_LAYOUT_INDEXSET_H

#include "attn/types.h"

#include <array>
#include <vector>

namespace attn::runtime {

using IndexSet = attn_index_set;

/// Where an element of an intersection is stored.
enum Side { Held, Wanted, Packed };
using PerSide = std::array<int64_t, 3>;

/// A nest of loops over local indices.
struct Piece {
  struct Loop {
    int64_t count;
    PerSide strides;
  };

  int64_t size() const {
    return loops[0].count * loops[1].count * loops[2].count;
  }

  PerSide starts;
  /// Over a block, over the blocks of the finer set, and over common periods.
  std::array<Loop, 3> loops;
};

inline int64_t getPosition(const IndexSet &set, int64_t index) {
  return set.start + index / set.block * set.stride + index % set.block;
}

/// Whether `set` keeps the promises of its type and stays below `extent`.
bool isValid(const IndexSet &set, int64_t extent);

/// A quick test that is false only if the sets have nothing in common.
bool mayIntersect(const IndexSet &lhs, const IndexSet &rhs);

/// Returns disjoint pieces, none of them empty, that make up the intersection.
/// Their packed indices count up from zero.
std::vector<Piece> intersect(const IndexSet &held, const IndexSet &wanted);

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_INDEXSET_H
