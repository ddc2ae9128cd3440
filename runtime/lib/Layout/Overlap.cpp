//===- Overlap.cpp - What two boxes have in common ------------------------===//

#include "Layout/Overlap.h"

#include <algorithm>
#include <numeric>

namespace attn::runtime {

Box Box::fromAbi(const IndexSet *sets, const int64_t *runCounts,
                 size_t dimCount) {
  if (!runCounts)
    return {{sets, dimCount}};
  return {{sets, size_t(std::reduce(runCounts, runCounts + dimCount))},
          {runCounts, dimCount}};
}

std::span<const IndexSet> Box::getRuns(size_t dim) const {
  if (runCounts.empty())
    return sets.subspan(dim, 1);
  return sets.subspan(std::reduce(runCounts.begin(), runCounts.begin() + dim),
                      runCounts[dim]);
}

int64_t Box::getSize(size_t dim) const {
  int64_t size = 0;
  for (const IndexSet &run : getRuns(dim))
    size += run.count;
  return size;
}

/// Appends the pieces that two lists of runs share, and returns their size.
static int64_t intersectRuns(std::span<const IndexSet> held,
                             std::span<const IndexSet> wanted,
                             std::vector<Piece> &pieces) {
  PerSide before = {};
  for (const IndexSet &heldRun : held) {
    before[Wanted] = 0;
    for (const IndexSet &wantedRun : wanted) {
      int64_t size = 0;
      for (Piece piece : intersect(heldRun, wantedRun)) {
        std::ranges::transform(piece.starts, before, piece.starts.begin(),
                               std::plus());
        size += pieces.emplace_back(piece).size();
      }
      before[Packed] += size;
      before[Wanted] += wantedRun.count;
    }
    before[Held] += heldRun.count;
  }
  return before[Packed];
}

static bool mayOverlap(Box held, Box wanted, size_t dim) {
  for (const IndexSet &heldRun : held.getRuns(dim))
    for (const IndexSet &wantedRun : wanted.getRuns(dim))
      if (mayIntersect(heldRun, wantedRun))
        return true;
  return false;
}

Overlap::Overlap(Box held, Box wanted) {
  // In a halo exchange, all but two members of a large group end here.
  for (size_t dim = 0; dim < held.getDimCount(); ++dim)
    if (!mayOverlap(held, wanted, dim))
      return;
  elementCount = 1;
  for (size_t dim = 0; dim < held.getDimCount(); ++dim)
    elementCount *= sizes.emplace_back(intersectRuns(
        held.getRuns(dim), wanted.getRuns(dim), pieces.emplace_back()));
}

View Overlap::getPackedView(Address data, int64_t elementBytes) const {
  return makeDenseView(data, sizes, elementBytes);
}

template <int N>
void Overlap::forEachNest(
    const SideView (&operands)[N],
    const std::function<void(const LoopNest<N> &)> &visit) const {
  if (elementCount == 0)
    return;
  auto choosePiece = [&](auto &self, size_t dim, LoopNest<N> nest) -> void {
    if (dim == pieces.size()) {
      nest.coalesce();
      return visit(nest);
    }
    auto toBytes = [&](const PerSide &indices, int operand) {
      const auto &[side, view] = operands[operand];
      return indices[side] * view.strides[dim] * view.element_bytes;
    };
    for (const Piece &piece : pieces[dim]) {
      LoopNest<N> extended = nest;
      for (int operand = 0; operand < N; ++operand)
        extended.start.addresses[operand] += toBytes(piece.starts, operand);
      for (const auto &[count, strides] : piece.loops) {
        // The strides of a loop that does not repeat may be out of range.
        if (count == 1)
          continue;
        typename LoopNest<N>::Loop loop{count, {}};
        for (int operand = 0; operand < N; ++operand)
          loop.strides[operand] = toBytes(strides, operand);
        extended.addLoop(loop);
      }
      self(self, dim + 1, extended);
    }
  };
  View views[N];
  std::ranges::transform(operands, views, &SideView::view);
  choosePiece(choosePiece, 0, LoopNest<N>::at(views));
}

template void
Overlap::forEachNest(const SideView (&)[3],
                     const std::function<void(const LoopNest<3> &)> &) const;

void Overlap::forEachCopy(
    Side from, const View &source, Side to, const View &destination,
    const std::function<void(const StridedCopy &)> &visit) const {
  forEachNest<2>({{from, source}, {to, destination}},
                 [&](const LoopNest<2> &nest) { visit(StridedCopy(nest)); });
}

std::optional<Address> Overlap::findPacked(Side side, const View &view) const {
  // It does if packing would move every element by the same distance.
  std::optional<Address> distance;
  bool isUniform = true;
  forEachCopy(side, view, Packed, getPackedView(0, view.element_bytes),
              [&](const StridedCopy &copy) {
                Address moved = -copy.getDistance();
                isUniform &=
                    copy.isShift() && distance.value_or(moved) == moved;
                distance = moved;
              });
  return isUniform ? distance : std::nullopt;
}

} // namespace attn::runtime
