//===- Overlap.h - What two boxes have in common ----------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_LAYOUT_OVERLAP_H
#define ATTN_RUNTIME_LAYOUT_OVERLAP_H

#include "Layout/IndexSet.h"
#include "Layout/StridedCopy.h"
#include "Layout/View.h"

#include <functional>
#include <optional>

namespace attn::runtime {

/// A part of a tensor. Each dimension holds some index sets, one after the
/// other.
class Box {
public:
  /// `runCounts` has their number for each dimension. If it is empty, each has
  /// one.
  Box(std::span<const IndexSet> sets, std::span<const int64_t> runCounts = {})
      : sets(sets), runCounts(runCounts) {}
  /// The same, as a body passes it.
  static Box fromAbi(const IndexSet *sets, const int64_t *runCounts,
                     size_t dimCount);

  size_t getDimCount() const {
    return runCounts.empty() ? sets.size() : runCounts.size();
  }
  std::span<const IndexSet> getRuns(size_t dim) const;
  std::span<const IndexSet> getAllRuns() const { return sets; }
  int64_t getSize(size_t dim) const;

private:
  std::span<const IndexSet> sets;
  std::span<const int64_t> runCounts;
};

/// A view whose indices are those of one side of an overlap.
struct SideView {
  Side side;
  View view;
};

/// The elements of a held box that are in a wanted one. Packed, they form a
/// dense tensor whose order depends on nothing but the two boxes, so a sender
/// and a receiver agree on it.
class Overlap {
public:
  Overlap(Box held, Box wanted);

  int64_t getElementCount() const { return elementCount; }

  View getPackedView(Address data, int64_t elementBytes) const;

  /// Visits nests that together have each element once.
  template <int N>
  void forEachNest(const SideView (&operands)[N],
                   const std::function<void(const LoopNest<N> &)> &visit) const;

  /// Visits the copies that take the elements from one side to another.
  void forEachCopy(Side from, const View &source, Side to,
                   const View &destination,
                   const std::function<void(const StridedCopy &)> &visit) const;

  /// Returns where `view` stores the elements, if it has them packed as it is.
  std::optional<Address> findPacked(Side side, const View &view) const;

private:
  std::vector<std::vector<Piece>> pieces; ///< For each dimension.
  std::vector<int64_t> sizes;
  int64_t elementCount = 0;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_OVERLAP_H
