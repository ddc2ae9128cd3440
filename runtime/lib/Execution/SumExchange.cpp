//===- SumExchange.cpp - Summing the contributions of ranks ---------------===//

#include "Execution/SumExchange.h"
#include "Execution/Execution.h"
#include "Execution/Program.h"

#include <algorithm>

namespace attn::runtime {

static constexpr Terms positiveZero{.initial = 0}, negativeZero{};

SumExchange::SumExchange(Execution &execution, const char *location,
                         attn_rt_exchange_kind kind, const View &source,
                         const View &destination, SumTypes types)
    : Exchange(execution, location, kind, source, destination), types(types) {}

void SumExchange::begin() {
  arrivals = findArrivals();
  planSends();
  planReceives();
  post();
}

int64_t SumExchange::getSlotBytes(const Overlap &overlap) const {
  return roundUp(getBytes(overlap), allocationAlignment);
}

void SumExchange::planReceives() {
  int64_t bytes = 0;
  for (const auto &[member, overlap] : arrivals) {
    if (member == *self)
      continue;
    transfer.receives.push_back(
        {transfer.group[member], Address(bytes), getBytes(overlap)});
    bytes += getSlotBytes(overlap);
    require(bytes <= maxBytes,
            "the contributions to a sum are beyond the limit of ", maxBytes,
            " bytes");
  }
  inbox = stage(bytes);
  for (Message &message : transfer.receives)
    message.data += inbox;
}

void SumExchange::finish() {
  if (isEmpty(destination))
    return;
  if (arrivals.empty())
    sum(positiveZero, destination, destination, types.destination);
  else if (std::ranges::all_of(
               arrivals, [&](const Arrival &each) { return isWhole(each); }))
    sumAtOnce();
  else
    sumInTurn();
}

bool SumExchange::isWhole(const Arrival &arrival) const {
  View dense = makeDenseView(0, getSizes(destination), source.element_bytes);
  return arrival.overlap.getElementCount() == getElementCount(destination) &&
         (arrival.member == *self || arrival.overlap.findPacked(Wanted, dense));
}

/// One pass reads each term, this rank's where it lies, and writes the result.
void SumExchange::sumAtOnce() {
  Terms terms{.count = std::ssize(arrivals),
              .step = getSlotBytes(arrivals[0].overlap)};
  View messages =
      makeDenseView(inbox, getSizes(destination), source.element_bytes);
  auto own = std::ranges::find(arrivals, *self, &Arrival::member);
  if (own == arrivals.end())
    return sum(terms, messages, destination, types.destination);
  terms.singleIndex = own - arrivals.begin();
  sum(terms, own->overlap, {Held, source}, {Wanted, messages}, destination,
      types.destination);
}

void SumExchange::sumInTurn() {
  attn_element_type wide = types.source == ATTN_F64 ? ATTN_F64 : ATTN_F32;
  bool rounds = wide != types.destination;
  View sums =
      rounds ? stageDense(destination, getElementBytes(wide)) : destination;
  SideView wanted{Wanted, sums};
  // A sum of negative zeros keeps its sign, as on a rank that takes one pass.
  if (std::ranges::count(
          arrivals, getElementCount(destination),
          [](const Arrival &each) { return each.overlap.getElementCount(); })) {
    sum(negativeZero, sums, sums, wide);
  } else {
    sum(positiveZero, sums, sums, wide);
    for (const Arrival &arrival : arrivals)
      sum(negativeZero, arrival.overlap, wanted, wanted, sums, wide);
  }

  auto message = transfer.receives.begin();
  for (const auto &[member, overlap] : arrivals) {
    SideView term =
        member == *self
            ? SideView{Held, source}
            : SideView{Packed, overlap.getPackedView(message++->data,
                                                     source.element_bytes)};
    sum({.count = 2, .singleIndex = 0}, overlap, wanted, term, sums, wide);
  }
  if (rounds)
    sum({.count = 1}, sums, destination, types.destination);
}

void SumExchange::sum(const Terms &terms, const View &series,
                      const View &target, attn_element_type type) {
  execution.sum({StridedSum::over({series, series, target}), terms, type});
}

void SumExchange::sum(const Terms &terms, const Overlap &overlap,
                      const SideView &single, const SideView &series,
                      const View &target, attn_element_type type) {
  overlap.forEachNest<3>(
      {single, series, {Wanted, target}},
      [&](const LoopNest<3> &nest) { execution.sum({nest, terms, type}); });
}

} // namespace attn::runtime
