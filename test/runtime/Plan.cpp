//===- Plan.cpp - Functions that are one exchange -------------------------===//

#include "Plan.h"

namespace attn::test {

attn_rt_exchange *Plan::create(attn_rt_call *call, int64_t rank,
                               const View &source,
                               const View &destination) const {
  const char *location = "plan.mlir:1:2";
  attn_rt_exchange *exchange =
      sum ? attn_rt_exchange_create_sum(call, location, kind, &source,
                                        sum->from, &destination, sum->to)
          : attn_rt_exchange_create(call, location, kind, &source,
                                    &destination);
  for (int64_t peer = 0; peer < std::ssize(ranks); ++peer)
    if (ranks[peer].group == ranks[rank].group)
      attn_rt_exchange_add_member(exchange, peer, ranks[peer].held.data(),
                                  ranks[peer].wanted.data(), nullptr);
  return exchange;
}

Program Plan::makeProgram(attn_element_type type) const {
  auto body = [this](attn_rt_call *call, int64_t rank, const int64_t *) {
    View source, destination;
    attn_rt_bind(call, 0, shape.data(), ranks[rank].held.data(), nullptr,
                 &source);
    attn_rt_bind(call, 1, shape.data(), ranks[rank].wanted.data(), nullptr,
                 &destination);
    attn_rt_exchange *exchange = create(call, rank, source, destination);
    attn_rt_exchange_start(exchange, 0);
    attn_rt_exchange_wait(call, 1, &exchange);
  };
  return Program(std::ssize(ranks), sum ? sum->from : type, {shape}, {shape},
                 body, sum ? sum->to : type);
}

/// Splits an extent as one of the four layouts of a sharding would.
static Sets pickSplit(int64_t extent, int64_t parts, Random &random) {
  int64_t layout = random.pick(0, 3), stripe = random.pick(1, 3);
  int64_t chunk = std::max<int64_t>(ceilDiv(extent, parts), 1);
  int64_t half = std::max<int64_t>(ceilDiv(extent, 2 * parts), 1);
  Shape cuts;
  for (int64_t part = 1; part < parts; ++part)
    cuts.push_back(random.pick(0, extent));
  std::ranges::sort(cuts);

  Sets sets(parts, range(0, 0));
  for (int64_t position = 0; position < extent; ++position) {
    int64_t owners[] = {
        position / chunk,
        std::ranges::upper_bound(cuts, position) - cuts.begin(),
        std::min(position / half, 2 * parts - 1 - position / half),
        position / stripe % parts};
    int64_t owner = owners[layout];
    Sets forms = {range(position, 0),
                  range(position, 0),
                  {position, half, (2 * (parts - owner) - 1) * half, 0},
                  {position, stripe, stripe * parts, 0}};
    if (sets[owner].count == 0)
      sets[owner] = forms[layout];
    ++sets[owner].count;
  }
  return sets;
}

Plan pickPlan(attn_rt_exchange_kind kind, int64_t rankCount, Random &random) {
  auto pickDivisor = [&](int64_t number) {
    int64_t divisor = random.pick(1, number);
    while (number % divisor)
      ++divisor;
    return divisor;
  };
  Plan plan{kind, {}, {}};
  int64_t groupSize = pickDivisor(rankCount);
  int64_t groupCount = rankCount / groupSize;
  bool isInterleaved = random.pick(0, 1), isEven = random.pick(0, 1);
  plan.ranks.resize(rankCount);

  int64_t unsplit = groupSize;
  for (int64_t dimsLeft = random.pick(1, 3); dimsLeft--;) {
    int64_t parts = dimsLeft ? pickDivisor(unsplit) : unsplit;
    unsplit /= parts;
    int64_t extent =
        isEven ? 2 * parts * random.pick(1, 3) : random.pick(0, 13);
    plan.shape.push_back(extent);
    // The groups differ, so that one may be even and another not.
    std::vector<Sets> splits;
    for (int64_t group = 0; group < groupCount; ++group)
      splits.push_back(pickSplit(extent, parts, random));
    for (int64_t rank = 0; rank < rankCount; ++rank) {
      auto &[group, held, wanted] = plan.ranks[rank];
      group = isInterleaved ? rank % groupCount : rank / groupSize;
      int64_t member = isInterleaved ? rank / groupCount : rank % groupSize;
      held.push_back(splits[group][member / unsplit % parts]);
      wanted.push_back(plan.kind == ATTN_RT_ALL_GATHER
                           ? range(0, extent)
                           : random.pickSet(extent));
    }
  }
  return plan;
}

Plan planMatrix(attn_rt_exchange_kind kind, int64_t rankCount,
                int64_t rowsPerRank, int64_t columns, Plan::Sum types) {
  Plan plan{kind, {rowsPerRank * rankCount, columns}, {}, types};
  Sets whole = {range(0, plan.shape[0]), range(0, columns)};
  for (int64_t rank = 0; rank < rankCount; ++rank) {
    plan.ranks.push_back({0, whole, whole});
    if (kind == ATTN_RT_REDUCE_SCATTER)
      plan.ranks.back().wanted[0] = range(rank * rowsPerRank, rowsPerRank);
  }
  return plan;
}

Shape getLocalShape(const Sets &box) {
  Shape shape;
  for (const attn_index_set &set : box)
    shape.push_back(set.count);
  return shape;
}

static int64_t countCommon(const Sets &held, const Sets &wanted) {
  int64_t count = 1;
  for (size_t dim = 0; dim < held.size(); ++dim)
    count *= std::ranges::count_if(listPositions(held[dim]), [&](int64_t at) {
      return std::ranges::count(listPositions(wanted[dim]), at);
    });
  return count;
}

void checkStatistics(const Plan &plan, int64_t rank, int64_t elementBytes,
                     const attn_statistics &statistics) {
  const Plan::Rank &self = plan.ranks[rank];
  int64_t received = 0, sent = 0, members = 1;
  for (const Plan::Rank &peer : plan.ranks) {
    if (&peer == &self || peer.group != self.group)
      continue;
    ++members;
    received += countCommon(peer.held, self.wanted);
    sent += countCommon(self.held, peer.wanted);
  }
  auto is = [&](int kind) { return plan.kind == kind && members > 1; };
  // An all-reduce sends less than that, and TrafficTest counts its messages.
  if (!is(ATTN_RT_ALL_REDUCE))
    EXPECT_EQ(statistics.bytes_received, received * elementBytes);
  EXPECT_EQ(statistics.all_gather, is(ATTN_RT_ALL_GATHER));
  EXPECT_EQ(statistics.all_to_all, is(ATTN_RT_ALL_TO_ALL));
  EXPECT_EQ(statistics.reduce_scatter, is(ATTN_RT_REDUCE_SCATTER));
  EXPECT_EQ(statistics.all_reduce, is(ATTN_RT_ALL_REDUCE));
  EXPECT_EQ(statistics.send_recv,
            plan.kind == ATTN_RT_SEND_RECV && received + sent > 0);
}

} // namespace attn::test
