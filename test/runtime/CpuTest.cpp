//===- CpuTest.cpp - What is particular to the CPU ------------------------===//

#include "AddKernel.h"
#include "Harness.h"

#include <atomic>
#include <barrier>

namespace attn::test {

std::vector<int> getTestGpus() { return {}; }

attn_rt_kernel getAddKernel() {
  auto *add = +[](const int64_t *words, int64_t row, void *) {
    addRow({words[0], words[1], words[2]}, {words[3], words[4], words[5]}, row,
           words[6], words[7], words[8]);
    return words[6];
  };
  return {"add", add, nullptr, 0, 0, 0, 0, nullptr};
}

using Block = std::function<int64_t(int64_t block, void *scratch)>;

static attn_statistics runBlocks(int64_t threads, int64_t count, int repeats,
                                 const Block &block) {
  attn_rt_kernel kernel{"block",
                        [](const int64_t *words, int64_t index, void *scratch) {
                          return (*reinterpret_cast<const Block *>(words[0]))(
                              index, scratch);
                        },
                        nullptr,
                        0,
                        /*scratch_bytes=*/100,
                        0,
                        0,
                        nullptr};
  Program program([&](attn_rt_call *call) {
    auto word = reinterpret_cast<int64_t>(&block);
    for (int repeat = 0; repeat < repeats; ++repeat)
      attn_rt_launch(call, "", &kernel, count, 0, nullptr, 1, &word);
  });
  attn_context_params params = {};
  params.threads = threads;
  Team team(1, {}, params);
  check(attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                  nullptr));
  return ask<attn_statistics>(attn_context_statistics, team.getContext(0));
}

TEST(Cpu, RunsEachBlockOnceAndAddsUpScores) {
  std::vector<std::atomic<int>> runs(50);
  attn_statistics statistics =
      runBlocks(4, 50, 1000, [&](int64_t block, void *) {
        ++runs[block];
        return block;
      });
  EXPECT_THAT(std::vector<int>(runs.begin(), runs.end()), testing::Each(1000));
  EXPECT_EQ(statistics.scores_computed, 1000 * (49 * 50 / 2));
}

TEST(Cpu, GivesThreadsTheLowestBlocksAndTheirOwnScratch) {
  constexpr int threads = 3;
  std::barrier allBusy(threads);
  std::atomic<int> started = 0;
  std::vector<Address> scratches(threads);
  runBlocks(threads, 4 * threads, 1, [&](int64_t block, void *scratch) {
    EXPECT_EQ(started++ / threads, block / threads);
    scratches[block % threads] = toAddress(scratch);
    allBusy.arrive_and_wait();
    return 0;
  });
  std::ranges::sort(scratches);
  EXPECT_EQ(scratches[0] % 64, 0U);
  EXPECT_THAT(scratches, testing::ElementsAre(scratches[0], scratches[0] + 128,
                                              scratches[0] + 256));
}

TEST(Cpu, AnInterruptEndsAKernelBetweenBlocks) {
  int checks = 0;
  attn_set_interrupt_check(
      [](void *count) { return int(++*static_cast<int *>(count) == 2); },
      &checks);
  auto runForEver = [] {
    runBlocks(3, INT64_MAX / 2, 1, [](int64_t, void *) { return 0; });
  };
  EXPECT_THAT(runForEver, throwsError("interrupted"));
  attn_set_interrupt_check(nullptr, nullptr);
  EXPECT_EQ(checks, 2);
}

TEST(Cpu, RunsTheHighestBuildThatItReaches) {
  static int chosen;
  Program program([](attn_rt_call *) {});
  attn_rt_target_build baseline{"cpu", ATTN_RT_CPU, ATTN_RT_CPU_BASELINE, 0,
                                [](auto...) { chosen = 0; }};
  attn_rt_target_build avx2{"avx2", ATTN_RT_CPU, ATTN_RT_CPU_AVX2, 0,
                            [](auto...) { chosen = 1; }};
  attn_rt_target_build future{"future", ATTN_RT_CPU, 9, 0, nullptr};
  attn_rt_target_build gpu{"sm_80", ATTN_RT_CUDA, 80, 0, nullptr};
  Team team(1, {});
  auto call = [&] {
    return attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                     nullptr);
  };

  program.setBuilds({gpu, baseline, avx2, future});
  chosen = -1;
  check(call());
#ifdef __x86_64__
  EXPECT_EQ(chosen, __builtin_cpu_supports("avx2") != 0);
#else
  EXPECT_EQ(chosen, 0);
#endif
  program.setBuilds({gpu, future});
  EXPECT_THAT(call(),
              failsWith(ATTN_UNAVAILABLE, "compiled for sm_80, future"));
}

TEST(Cpu, NoticesRanksThatDisagreeOnExtents) {
  Program program(2, ATTN_I8, {}, {},
                  [](attn_rt_call *call, int64_t rank, const int64_t *) {
                    int64_t count = 4 + rank;
                    View view =
                        makeDenseView(toAddress(attn_rt_allocate(call, count)),
                                      Shape{count}, 1);
                    auto *exchange = attn_rt_exchange_create(
                        call, "swap.mlir:1:1", ATTN_RT_SEND_RECV, &view, &view);
                    Sets halves = {range(0, count), range(count, count)};
                    attn_rt_exchange_add_member(exchange, 0, &halves[0],
                                                &halves[1], nullptr);
                    attn_rt_exchange_add_member(exchange, 1, &halves[1],
                                                &halves[0], nullptr);
                    attn_rt_exchange_start(exchange, 0);
                    attn_rt_exchange_wait(call, 1, &exchange);
                  });
  Team team(2, {});
  auto callAll = [&] {
    team.forEachRank([&](int64_t rank) {
      check(attn_call(&program.function, team.getContext(rank), nullptr,
                      nullptr, nullptr));
    });
  };
  EXPECT_THAT(callAll, throwsError("the ranks must make the same call"));
}

TEST(Cpu, ReportsItsThreadsToBothRunsOfABody) {
  std::vector<int64_t> answers;
  Program program([&](attn_rt_call *call) {
    answers.push_back(attn_rt_get_concurrency(call));
  });
  attn_context_params params = {};
  params.threads = 5;
  check(attn_call(&program.function, Team(1, {}, params).getContext(0), nullptr,
                  nullptr, nullptr));
  EXPECT_THAT(answers, testing::ElementsAre(5, 5));
}

} // namespace attn::test
