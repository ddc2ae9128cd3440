//===- FaultTest.cpp - Ranks that disagree, stall or fail -----------------===//

#include "Plan.h"
#include "RingProgram.h"

#include <thread>
#include <utility>

namespace attn::test {

using namespace std::chrono_literals;

/// Whoever notices a fault first has its own status, and aborts the others.
static auto reports(const std::string &text) {
  return testing::AnyOf(failsWith(ATTN_INVALID_ARGUMENT, text),
                        failsWith(ATTN_COMMUNICATION_ERROR, text),
                        failsWith(ATTN_ABORTED, text));
}

class Fault : public testing::TestWithParam<int> {
protected:
  bool usesNccl() const { return std::ssize(getTestGpus()) >= team.size(); }

  void setTimeout(int64_t rank, double seconds) {
    check(attn_communicator_set_timeout(team.getCommunicator(rank), seconds));
  }

  /// The last rank calls `odd`, and the others the ring's own function.
  void expectMismatch(const attn_function &odd, int64_t oddExtent,
                      const std::string &text) {
    team.forEachRank([&](int64_t rank) {
      EXPECT_THAT(rank == last ? ring.call(team, rank, oddExtent, &odd)
                               : ring.call(team, rank),
                  reports(text));
    });
    team.close();
  }

  Team team{GetParam(), getTestGpus()};
  RingProgram ring{team.size()};
  int64_t last = team.size() - 1;
};

TEST_P(Fault, OtherExtentsAreAnErrorOnAllRanks) {
  expectMismatch(ring.program.function, 5,
                 concat("rank 0 has the extents [4] and rank ", last,
                        " has the extents [5]"));
}

// It has no messages, so only the comparison at start-up can notice it.
TEST_P(Fault, SoAreThoseOfARankThatSendsNothing) {
  expectMismatch(ring.program.function, 0, "has the extents [0]");
}

TEST_P(Fault, AnotherFunctionIsAnErrorOnAllRanks) {
  attn_function other = ring.program.function;
  other.name = "other";
  expectMismatch(other, 4, concat("rank ", last, " calls @other"));
}

TEST_P(Fault, AnotherMeshIsAnErrorOnAllRanks) {
  attn_rt_axis axes[] = {{"dp", 1}, {"cp", team.size()}};
  attn_program program = ring.program.program;
  program.axis_count = 2;
  program.axes = axes;
  attn_function other = ring.program.function;
  other.program = &program;
  expectMismatch(other, 4, "has the mesh <dp = 1, cp = ");
}

TEST_P(Fault, AnotherBodyIsAnErrorOnAllRanks) {
  ring.fingerprints[last] = 1;
  expectMismatch(ring.program.function, 4, "different programs for @main");
}

TEST_P(Fault, ALaterMismatchIsAnError) {
  if (usesNccl())
    GTEST_SKIP() << "that stops the GPU, so it has a test with processes";
  team.forEachRank([&](int64_t rank) { check(ring.call(team, rank)); });
  // The messages have the same sizes, and would match.
  ring.fingerprints[last] = 1;
  team.forEachRank([&](int64_t rank) {
    attn_status status = ring.call(team, rank);
    bool isNeighbour = rank == 0 || rank >= last - 1;
    EXPECT_THAT(status || isNeighbour ? status : ring.call(team, rank),
                reports("different programs for @main"));
  });
}

TEST_P(Fault, ARankThatIsACallAheadIsAnError) {
  if (usesNccl())
    GTEST_SKIP() << "that stops the GPU, so it has a test with processes";
  team.forEachRank([&](int64_t rank) { check(ring.call(team, rank)); });
  check(ring.call(team, last, /*extent=*/0));
  team.forEachRank([&](int64_t rank) {
    if (attn_status status = ring.call(team, rank); status || rank == last)
      EXPECT_THAT(status, reports(concat("rank ", last, " is in call 3")));
  });
}

TEST_P(Fault, ACallThatAllSkipIsNoFault) {
  team.forEachRank([&](int64_t rank) {
    for (int round = 0; round < 2; ++round) {
      check(attn_communicator_skip_call(team.getCommunicator(rank)));
      check(ring.call(team, rank));
    }
  });
  team.close();
}

TEST_P(Fault, ACallThatOneSkipsIsAnErrorOnAllRanks) {
  check(attn_communicator_skip_call(team.getCommunicator(last)));
  expectMismatch(ring.program.function, 4,
                 concat("rank ", last, " is in call 2"));
}

TEST_P(Fault, ARankThatNeverComesEndsTheOthers) {
  team.forEachRank([&](int64_t rank) {
    if (rank == last)
      return;
    setTimeout(rank, 0.2);
    EXPECT_THAT(ring.call(team, rank),
                AllOf(reports("ring.mlir:1:2: send_recv: "),
                      reports("timed out after 0.2 s")));
  });
  EXPECT_THAT(ring.call(team, last), failsWith(ATTN_ABORTED, "timed out"));
  team.close();
}

TEST_P(Fault, ATimeoutNamesTheCollectiveThatIsStuck) {
  Plan plan =
      planMatrix(ATTN_RT_ALL_REDUCE, team.size(), 1, 64, {ATTN_F32, ATTN_F32});
  bool stalls = false;
  Program program(
      team.size(), ATTN_F32, {plan.shape}, {plan.shape},
      [&](attn_rt_call *call, int64_t rank, const int64_t *) {
        View source = bindWhole(call, 0, plan.shape), received;
        View result = bindWhole(call, 1, plan.shape);
        const View *sources[] = {&source};
        attn_rt_transfer_wait(
            call,
            attn_rt_transfer_start(
                call, "ring.mlir:1:2", 1, sources, (rank + 1) % team.size(),
                (rank + last) % team.size(), 0, plan.shape[0]),
            1, &received);
        // The dry run of the first call has announced the usual peers.
        if (stalls && rank == last)
          return;
        attn_rt_exchange *sum = plan.create(call, rank, source, result);
        attn_rt_exchange_start(sum, 0);
        attn_rt_exchange_wait(call, 1, &sum);
      });
  auto call = [&](int64_t rank) {
    size_t bytes = getDenseBytes(plan.shape, 4);
    attn_buffer source{team.allocate(rank, bytes), nullptr};
    attn_buffer result{team.allocate(rank, bytes), nullptr};
    attn_context *context = team.getContext(rank);
    attn_status status =
        attn_call(&program.function, context, nullptr, &source, &result);
    return status ? status : attn_context_synchronize(context);
  };
  team.forEachRank([&](int64_t rank) { check(call(rank)); });
  stalls = true;
  setTimeout(0, 1);
  team.forEachRank([&](int64_t rank) {
    if (attn_status status = call(rank); rank != last)
      EXPECT_THAT(status, AllOf(reports("plan.mlir:1:2: all_reduce: "),
                                reports("timed out after 1 s")));
  });
  team.close();
}

// Together the waits last longer than the timeout.
TEST_P(Fault, ASlowRankIsNoFault) {
  if (team.size() > 2)
    GTEST_SKIP() << "once is enough";
  team.forEachRank([&](int64_t rank) {
    check(ring.call(team, rank));
    setTimeout(rank, 1.5);
    for (int call = 0; call < 20; ++call) {
      if (rank == last)
        std::this_thread::sleep_for(100ms);
      check(rank == last ? ring.call(team, rank) : ring.queue(team, rank));
    }
    EXPECT_EQ(ring.call(team, rank), ATTN_OK) << attn_last_error();
  });
  team.close();
}

TEST_P(Fault, ARankWithoutMemoryIsAnErrorOnAllRanks) {
  Program program(team.size(), ATTN_I8, {}, {},
                  [&](attn_rt_call *call, int64_t rank, const int64_t *) {
                    attn_rt_allocate(call, rank == last ? maxBytes / 2 : 1);
                  });
  team.forEachRank([&](int64_t rank) {
    EXPECT_THAT(attn_call(&program.function, team.getContext(rank), nullptr,
                          nullptr, nullptr),
                failsWith(rank == last ? ATTN_OUT_OF_MEMORY : ATTN_ABORTED,
                          "out of memory: cannot allocate"));
  });
  team.close();
}

INSTANTIATE_TEST_SUITE_P(Ranks, Fault, testing::Values(2, 5),
                         testing::PrintToStringParamName());

} // namespace attn::test
