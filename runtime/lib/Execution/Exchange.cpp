//===- Exchange.cpp - From boxes to messages ------------------------------===//

#include "Execution/Exchange.h"
#include "Execution/Execution.h"

#include <algorithm>

namespace attn::runtime {

Exchange::Exchange(Execution &execution, const char *location,
                   attn_rt_exchange_kind kind, const View &source,
                   const View &destination)
    : execution(execution), location(location), source(source),
      destination(destination) {
  requireOfLibrary(source.dim_count == destination.dim_count,
                   "an exchange changes its tensor's number of dimensions");
  transfer.kind = kind;
  reportAs(kind);
}

void Exchange::reportAs(attn_rt_exchange_kind kind) {
  constexpr const char *names[] = {"send_recv", "all_gather", "all_to_all",
                                   "reduce_scatter", "all_reduce"};
  transfer.site = {location, names[kind]};
}

void Exchange::addMember(int64_t rank, const IndexSet *held,
                         const IndexSet *wanted, const int64_t *runs) {
  requireOfLibrary(transfer.group.empty() || transfer.group.back() < rank,
                   "a group is not in ascending order");
  if (rank == execution.getRank())
    self = transfer.group.size();
  transfer.group.push_back(rank);
  size_t dimCount = source.dim_count;
  for (auto [side, sets] : {std::pair(Held, held), std::pair(Wanted, wanted)}) {
    const int64_t *counts = runs ? runs + side * dimCount : nullptr;
    if (counts)
      runCounts[side].assign(counts, counts + dimCount);
    for (const IndexSet &set :
         Box::fromAbi(sets, counts, dimCount).getAllRuns()) {
      requireOfLibrary(isValid(set, maxBytes), "an index set is malformed");
      boxes[side].push_back(set);
    }
  }
}

Box Exchange::getBox(Side side, size_t member) const {
  size_t size = boxes[side].size() / transfer.group.size();
  return {std::span(boxes[side]).subspan(member * size, size), runCounts[side]};
}

bool Exchange::wantSame(size_t lhs, size_t rhs) const {
  return std::ranges::equal(std::as_bytes(getBox(Wanted, lhs).getAllRuns()),
                            std::as_bytes(getBox(Wanted, rhs).getAllRuns()));
}

int64_t Exchange::getBytes(const Overlap &overlap) const {
  return overlap.getElementCount() * source.element_bytes;
}

void Exchange::start(int64_t givenFlags) {
  requireOfLibrary(self.has_value(), "a rank is not in its own group");
  for (int64_t dim = 0; dim < source.dim_count; ++dim)
    requireOfLibrary(source.sizes[dim] == getBox(Held, *self).getSize(dim) &&
                         destination.sizes[dim] ==
                             getBox(Wanted, *self).getSize(dim),
                     "the views of an exchange do not match its boxes");
  flags = givenFlags;
  transfer.isBackground = flags & ATTN_RT_BACKGROUND;
  begin();
}

void Exchange::waitForAll(std::span<Exchange *const> exchanges) {
  Execution &execution = exchanges.front()->execution;
  for (Exchange *each : exchanges)
    execution.locate(each->location, [&] { each->advance(); });
  execution.dispatchShipments();
  std::vector<StridedCopy> unpacking;
  for (Exchange *each : exchanges) {
    execution.locate(each->location, [&] {
      execution.await(*each);
      each->finish();
    });
    std::ranges::move(each->takeCopies(), std::back_inserter(unpacking));
  }
  execution.copy(std::move(unpacking));
  execution.checkArrivals();
  for (Exchange *each : exchanges)
    for (Address address : each->staging)
      execution.getWorkspace().free(address);
}

int64_t Exchange::getBytesReceived() const {
  int64_t bytes = 0;
  for (const Message &message : transfer.receives)
    bytes += message.bytes;
  return bytes;
}

void Exchange::count(attn_statistics &statistics) const {
  if (transfer.group.size() == 1)
    return;
  statistics.bytes_received += getBytesReceived();
  if (flags & ATTN_RT_CONTINUES)
    return;
  switch (transfer.kind) {
  case ATTN_RT_SEND_RECV:
    statistics.send_recv +=
        !transfer.receives.empty() || !transfer.sends.empty();
    break;
  case ATTN_RT_ALL_GATHER:
    ++statistics.all_gather;
    break;
  case ATTN_RT_ALL_TO_ALL:
    ++statistics.all_to_all;
    break;
  case ATTN_RT_REDUCE_SCATTER:
    ++statistics.reduce_scatter;
    break;
  case ATTN_RT_ALL_REDUCE:
    ++statistics.all_reduce;
    break;
  }
}

std::vector<Exchange::Arrival> Exchange::findArrivals() const {
  std::vector<Arrival> arrivals;
  for (size_t member = 0; member < transfer.group.size(); ++member) {
    Overlap overlap(getBox(Held, member), getBox(Wanted, *self));
    if (overlap.getElementCount())
      arrivals.push_back({member, std::move(overlap)});
  }
  return arrivals;
}

void Exchange::planSends() {
  std::optional<size_t> previous;
  for (size_t member = 0; member < transfer.group.size(); ++member) {
    if (member == *self)
      continue;
    int64_t peer = transfer.group[member];
    // An uneven gather packs its one message once.
    if (previous && wantSame(member, *previous)) {
      Message message = transfer.sends.back();
      transfer.sends.push_back({peer, message.data, message.bytes});
      continue;
    }
    Overlap overlap(getBox(Held, *self), getBox(Wanted, member));
    if (overlap.getElementCount() == 0)
      continue;
    std::optional<Address> message = overlap.findPacked(Held, source);
    if (!message) {
      message = stage(getBytes(overlap));
      pack(overlap, *message);
    }
    transfer.sends.push_back({peer, *message, getBytes(overlap)});
    previous = member;
  }
}

Address Exchange::stage(int64_t bytes) {
  return staging.emplace_back(execution.getWorkspace().allocate(bytes));
}

View Exchange::stageDense(const View &shape, int64_t elementBytes) {
  return makeDenseView(stage(getDenseBytes(getSizes(shape), elementBytes)),
                       getSizes(shape), elementBytes);
}

void Exchange::pack(const Overlap &overlap, Address message) {
  copy(overlap, Held, source, Packed,
       overlap.getPackedView(message, source.element_bytes));
}

void Exchange::copy(const Overlap &overlap, Side from, const View &fromView,
                    Side to, const View &toView) {
  overlap.forEachCopy(from, fromView, to, toView,
                      [&](const StridedCopy &copy) { copies.push_back(copy); });
}

void Exchange::post() {
  packing = takeCopies();
  execution.post(*this);
}

} // namespace attn::runtime
