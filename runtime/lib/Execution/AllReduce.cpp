//===- AllReduce.cpp - A sum that every member wants ----------------------===//

#include "Execution/AllReduce.h"
#include "Execution/Execution.h"

#include <algorithm>

namespace attn::runtime {

AllReduce::AllReduce(Execution &execution, const char *location,
                     const View &source, const View &destination,
                     SumTypes types)
    : Exchange(execution, location, ATTN_RT_ALL_REDUCE, source, destination),
      types(types) {}

bool AllReduce::hasOwnBox(Side side, size_t member) const {
  Box own = getBox(Held, *self), other = getBox(side, member);
  return std::ranges::equal(own.getAllRuns(), other.getAllRuns(), {},
                            &IndexSet::count, &IndexSet::count) &&
         Overlap(own, other).getElementCount() == getElementCount(source);
}

/// A member adds up its share of the elements, in row-major order, and sends
/// everyone the sums. Shares start at multiples of 16 bytes in every type, for
/// wide accesses.
IndexSet AllReduce::getShare(size_t member) const {
  constexpr int64_t unit = 8;
  int64_t count = getElementCount(source), units = ceilDiv(count, unit),
          members = std::ssize(transfer.group);
  auto getStart = [&](int64_t index) {
    int64_t before = units / members * index + std::min(index, units % members);
    return std::min(before * unit, count);
  };
  return {getStart(member), 1, 1, getStart(member + 1) - getStart(member)};
}

int64_t AllReduce::getBytesReceived() const {
  if (!gather)
    return 0;
  return scatter->getBytesReceived() +
         (getElementCount(sums) - getShare(*self).count) * sums.element_bytes;
}

/// Returns consecutive elements of a dense view.
static View slice(const View &dense, const IndexSet &range) {
  return makeDenseView(toAddress(dense.data) +
                           range.start * dense.element_bytes,
                       {&range.count, 1}, dense.element_bytes);
}

void AllReduce::begin() {
  for (size_t member = 0; member < transfer.group.size(); ++member)
    requireOfLibrary(hasOwnBox(Held, member) && hasOwnBox(Wanted, member),
                     "the boxes of an all-reduce differ");
  if (transfer.group.size() == 1)
    convert();
  else
    startScatter();
}

/// Without peers there is no reason to flatten the views.
void AllReduce::convert() {
  std::vector<IndexSet> box;
  for (int64_t size : getSizes(source))
    box.push_back({0, 1, 1, size});
  scatter.emplace(execution, location, ATTN_RT_REDUCE_SCATTER, source,
                  destination, types);
  scatter->addMember(transfer.group[*self], box.data(), box.data());
  scatter->start();
}

void AllReduce::startScatter() {
  View terms = source;
  if (!isDense(source)) {
    terms = stageDense(source, source.element_bytes);
    execution.copy(source, terms);
  }
  sums = isDense(destination)
             ? destination
             : stageDense(destination, destination.element_bytes);

  IndexSet all{0, 1, 1, getElementCount(source)};
  View ownSums = slice(sums, getShare(*self));
  scatter.emplace(execution, location, ATTN_RT_REDUCE_SCATTER,
                  slice(terms, all), ownSums, types);
  gather.emplace(execution, location, ATTN_RT_ALL_GATHER, ownSums,
                 slice(sums, all));
  scatter->reportAs(ATTN_RT_ALL_REDUCE);
  gather->reportAs(ATTN_RT_ALL_REDUCE);
  for (size_t member = 0; member < transfer.group.size(); ++member) {
    IndexSet share = getShare(member);
    scatter->addMember(transfer.group[member], &all, &share);
    gather->addMember(transfer.group[member], &share, &all);
  }
  scatter->start();
}

void AllReduce::advance() {
  if (std::exchange(hasAdvanced, true))
    return;
  waitForAll(std::array<Exchange *, 1>{&*scatter});
  if (gather)
    gather->start();
}

void AllReduce::finish() {
  if (!gather)
    return;
  waitForAll(std::array<Exchange *, 1>{&*gather});
  execution.copy(sums, destination);
}

} // namespace attn::runtime
