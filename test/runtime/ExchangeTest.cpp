//===- ExchangeTest.cpp - Exchanges against brute force -------------------===//
//
// These run on the CPU and on GPUs. There, meshes with no more ranks than GPUs
// use NCCL, and larger ones share GPUs.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include <thread>

namespace attn::test {

/// Fills `array` with values that depend on the group and on global positions.
static void fillPart(Array &array, const Sets &box, int64_t group) {
  array.fill([&](const Shape &index) {
    uint64_t value = group + 1;
    for (size_t dim = 0; dim < box.size(); ++dim)
      value =
          (value + listPositions(box[dim])[index[dim]]) * 0x9E3779B97F4A7C15;
    return int64_t(value ^ value >> 32);
  });
}

class RandomExchange : public testing::TestWithParam<int> {};

TEST_P(RandomExchange, MatchesBruteForce) {
  Team team(GetParam(), getTestGpus());
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Random random(seed);
    Plan plan =
        pickPlan(attn_rt_exchange_kind(random.pick(0, 2)), team.size(), random);
    int64_t logBytes = random.pick(0, 3), elementBytes = 1 << logBytes;
    Program program = plan.makeProgram(attn_element_type(ATTN_I8 + logBytes));

    std::vector<Array> sources, destinations;
    for (auto &[group, held, wanted] : plan.ranks) {
      sources.push_back(
          Array::withRandomLayout(getLocalShape(held), elementBytes, random));
      fillPart(sources.back(), held, group);
      destinations.push_back(
          Array::withRandomLayout(getLocalShape(wanted), elementBytes, random));
    }
    team.forEachRank([&](int64_t rank) {
      SCOPED_TRACE(concat("seed ", seed, ", rank ", rank));
      attn_buffer source = sources[rank].upload(team, rank);
      attn_buffer destination = destinations[rank].upload(team, rank);
      attn_context *context = team.getContext(rank);
      check(attn_call(&program.function, context, nullptr, &source,
                      &destination));
      fillPart(destinations[rank], plan.ranks[rank].wanted,
               plan.ranks[rank].group);
      EXPECT_TRUE(destinations[rank].matchesDevice());
      EXPECT_TRUE(sources[rank].matchesDevice());
      checkStatistics(plan, rank, elementBytes,
                      ask<attn_statistics>(attn_context_statistics, context));
    });
  }
  team.close();
}

INSTANTIATE_TEST_SUITE_P(Ranks, RandomExchange, testing::Values(1, 2, 3, 4, 6),
                         testing::PrintToStringParamName());

/// Each rank holds two rows of a matrix, and wants all or those of the next.
static Plan planRows(attn_rt_exchange_kind kind, int64_t rankCount) {
  Plan plan{kind, {2 * rankCount, 64}, {}};
  for (int64_t rank = 0; rank < rankCount; ++rank)
    plan.ranks.push_back(
        {0,
         {range(2 * rank, 2), range(0, 64)},
         {kind == ATTN_RT_ALL_GATHER ? range(0, 2 * rankCount)
                                     : range((rank + 1) % rankCount * 2, 2),
          range(0, 64)}});
  return plan;
}

class Exchange : public testing::TestWithParam<int> {
protected:
  Team team{GetParam(), getTestGpus()};
};

TEST_P(Exchange, StagesOnlyWhatIsNotContiguous) {
  for (auto kind : {ATTN_RT_ALL_GATHER, ATTN_RT_SEND_RECV}) {
    Plan plan = planRows(kind, team.size());
    Program program = plan.makeProgram();
    auto measure = [&](const attn_buffer *result) {
      int64_t bytes = -1;
      check(attn_call_workspace(&program.function, team.getContext(0), nullptr,
                                nullptr, result, &bytes));
      return bytes;
    };
    expectStaged(measure(nullptr), 0, team.size());
    int64_t strides[] = {65, 1};
    attn_buffer padded{team.allocate(0, 1), strides};
    expectStaged(measure(&padded), plan.ranks[0].wanted[0].count * 64 * 4,
                 team.size());
  }
}

// Data goes once round a ring in two slots. A step that overtook the one before
// it would deliver the wrong rows.
TEST_P(Exchange, OrdersTransfersThatReuseMemory) {
  Plan plan = planRows(ATTN_RT_SEND_RECV, team.size());
  Shape block = {2, 64};
  Program program(
      team.size(), ATTN_I32, {block}, {block, block},
      [&](attn_rt_call *call, int64_t rank, const int64_t *) {
        View input = bindWhole(call, 0, block), slots[2];
        for (View &slot : slots)
          slot =
              makeDenseView(toAddress(attn_rt_allocate(call, 512)), block, 4);
        attn_rt_copy(call, &input, &slots[0]);
        attn_rt_exchange *longLived =
            plan.create(call, rank, input, bindWhole(call, 2, block));
        attn_rt_exchange_start(longLived, 0);
        for (int64_t step = 0; step < team.size(); ++step) {
          attn_rt_exchange *shift =
              plan.create(call, rank, slots[step % 2], slots[1 - step % 2]);
          attn_rt_exchange_start(shift, 0);
          attn_rt_exchange_wait(call, 1, &shift);
        }
        attn_rt_exchange_wait(call, 1, &longLived);
        View output = bindWhole(call, 1, block);
        attn_rt_copy(call, &slots[team.size() % 2], &output);
      });
  team.forEachRank([&](int64_t rank) {
    Array input(block, {64, 1}, 4), back = input, next = input;
    fillPart(input, plan.ranks[rank].held, 0);
    attn_buffer buffers[] = {input.upload(team, rank), back.upload(team, rank),
                             next.upload(team, rank)};
    for (int repeat = 0; repeat < 3; ++repeat)
      check(attn_call(&program.function, team.getContext(rank), nullptr,
                      buffers, buffers + 1));
    fillPart(back, plan.ranks[rank].held, 0);
    fillPart(next, plan.ranks[rank].wanted, 0);
    EXPECT_TRUE(back.matchesDevice());
    EXPECT_TRUE(next.matchesDevice());
  });
}

TEST_P(Exchange, AFailingRankReleasesItsPeers) {
  Plan plan = planRows(ATTN_RT_ALL_GATHER, team.size());
  Program program = plan.makeProgram();
  team.forEachRank([&](int64_t rank) {
    attn_context *context = team.getContext(rank);
    attn_buffer source{team.allocate(rank, 512), nullptr};
    attn_buffer result{team.allocate(rank, 512 * team.size()), nullptr};
    auto call = [&] {
      attn_status status =
          attn_call(&program.function, context, nullptr, &source, &result);
      return status ? status : attn_context_synchronize(context);
    };
    if (rank == 1) {
      // Most likely the others are waiting by then. Either order has to work.
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      source.data = nullptr;
      EXPECT_THAT(call(), failsWith(ATTN_INVALID_ARGUMENT, "data is null"));
    }
    EXPECT_THAT(call(), failsWith(ATTN_ABORTED, "rank 1: argument 0"));
  });
  team.close();
}

TEST_P(Exchange, RefusesBoxesThatLeaveAGap) {
  Plan plan = planRows(ATTN_RT_ALL_GATHER, team.size());
  plan.ranks[1].held[0].count = 1;
  Program program = plan.makeProgram();
  int64_t bytes = 0;
  EXPECT_THAT(attn_call_workspace(&program.function, team.getContext(0),
                                  nullptr, nullptr, nullptr, &bytes),
              failsWith(ATTN_INTERNAL_ERROR,
                        "plan.mlir:1:2: the compiled library is faulty"));
}

INSTANTIATE_TEST_SUITE_P(Ranks, Exchange, testing::Values(2, 4, 7),
                         testing::PrintToStringParamName());

} // namespace attn::test
