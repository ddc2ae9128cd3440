//===- CopyExchange.cpp - Redistributing a tensor -------------------------===//

#include "Execution/CopyExchange.h"
#include "Execution/Execution.h"

#include <algorithm>

namespace attn::runtime {

CopyExchange::CopyExchange(Execution &execution, const char *location,
                           attn_rt_exchange_kind kind, const View &source,
                           const View &destination)
    : Exchange(execution, location, kind, source, destination) {
  requireOfLibrary(source.element_bytes == destination.element_bytes,
                   "an exchange changes its tensor's type");
}

void CopyExchange::begin() {
  std::vector<Arrival> arrivals = findArrivals();
  int64_t missing = getElementCount(destination);
  for (const Arrival &arrival : arrivals)
    missing -= arrival.overlap.getElementCount();
  requireOfLibrary(missing == 0 || (missing > 0 && flags & ATTN_RT_CHUNK),
                   "the held boxes do not cover a wanted one exactly once");

  if (isEvenGather(arrivals)) {
    planGather(std::move(arrivals));
    post();
    return;
  }
  // If much stays on this rank, it is copied while the rest travels, and
  // otherwise with what arrives.
  Overlap own(getBox(Held, *self), getBox(Wanted, *self));
  bool isMuch = 3 * own.getElementCount() >= getElementCount(destination);
  if (isMuch) {
    copy(own, Held, source, Wanted, destination);
    meanwhile = takeCopies();
  }
  planSends();
  planReceives(std::move(arrivals));
  post();
  if (!isMuch)
    copy(own, Held, source, Wanted, destination);
}

void CopyExchange::finish() {
  for (auto &[overlap, message] : toUnpack)
    copy(overlap, Packed, overlap.getPackedView(message, source.element_bytes),
         Wanted, destination);
}

bool CopyExchange::isEvenGather(const std::vector<Arrival> &arrivals) const {
  return transfer.kind == ATTN_RT_ALL_GATHER && arrivals.size() > 1 &&
         arrivals.size() == transfer.group.size() &&
         std::ranges::all_of(arrivals, [&](const Arrival &arrival) {
           return wantSame(arrival.member, *self) &&
                  getBytes(arrival.overlap) == getBytes(arrivals[0].overlap);
         });
}

/// The parts, this rank's among them, lie side by side in one buffer. That is
/// the destination itself if it has this form.
void CopyExchange::planGather(std::vector<Arrival> arrivals) {
  int64_t bytes = getBytes(arrivals[0].overlap);
  Address data = toAddress(destination.data);
  bool isInPlace = std::ranges::all_of(arrivals, [&](const Arrival &arrival) {
    return arrival.overlap.findPacked(Wanted, destination) ==
           data + arrival.member * bytes;
  });
  if (!isInPlace)
    data = stage(bytes * int64_t(arrivals.size()));
  transfer.gathers = {{data, bytes}};

  Address own = data + *self * bytes;
  pack(arrivals[*self].overlap, own);
  for (auto &[member, overlap] : arrivals) {
    Address slot = data + member * bytes;
    if (member != *self) {
      transfer.sends.push_back({transfer.group[member], own, bytes});
      transfer.receives.push_back({transfer.group[member], slot, bytes});
    }
    if (!isInPlace)
      toUnpack.emplace_back(std::move(overlap), slot);
  }
}

void CopyExchange::planReceives(std::vector<Arrival> arrivals) {
  for (auto &[member, overlap] : arrivals) {
    if (member == *self)
      continue;
    int64_t bytes = getBytes(overlap);
    std::optional<Address> message = overlap.findPacked(Wanted, destination);
    if (!message) {
      message = stage(bytes);
      toUnpack.emplace_back(std::move(overlap), *message);
    }
    transfer.receives.push_back({transfer.group[member], *message, bytes});
  }
}

} // namespace attn::runtime
