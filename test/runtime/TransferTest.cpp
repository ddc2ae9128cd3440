//===- TransferTest.cpp - Steps of a ring, on the CPU and on GPUs ---------===//

#include "Harness.h"

namespace attn::test {

constexpr int64_t kColumns = 16, kRowBytes = 4 * kColumns;

/// A matrix of i32 whose values tell its owner and their place.
static void fillFor(Array &array, int64_t owner) {
  array.fill([&](const Shape &index) {
    return 10'000 * (owner + 1) + 100 * index[0] + index[1];
  });
}

static Array makeDense(int64_t rows) {
  return {{rows, kColumns}, {kColumns, 1}, 4};
}

/// Waits for one matrix and moves it to a result.
static void receive(attn_rt_call *call, attn_rt_transfer *transfer,
                    const View &result) {
  View received;
  attn_rt_transfer_wait(call, transfer, 1, &received);
  attn_rt_copy(call, &received, &result);
  attn_rt_free(call, received.data);
}

class Transfer : public testing::TestWithParam<int> {
protected:
  int64_t getNext(int64_t rank) { return (rank + 1) % team.size(); }
  int64_t getPrevious(int64_t rank) {
    return (rank + team.size() - 1) % team.size();
  }

  attn_rt_transfer *start(attn_rt_call *call, int64_t rank, const View &source,
                          int64_t rows) {
    const View *sources[] = {&source};
    return attn_rt_transfer_start(call, "ring.mlir:1:2", 1, sources,
                                  getNext(rank), getPrevious(rank), 0, rows);
  }

  /// Runs `body` from an argument to a result, which has to get the argument of
  /// the previous rank.
  void checkShift(const std::function<int64_t(int64_t)> &countRows,
                  const std::function<void(attn_rt_call *, int64_t rank,
                                           const View &, const View &)> &body,
                  bool isStrided = false) {
    Shape whole = {100, kColumns};
    Program program(
        team.size(), ATTN_I32, {whole}, {whole},
        [&](attn_rt_call *call, int64_t rank, const int64_t *) {
          body(call, rank, bindWhole(call, 0, {countRows(rank), kColumns}),
               bindWhole(call, 1, {countRows(getPrevious(rank)), kColumns}));
        });
    team.forEachRank([&](int64_t rank) {
      int64_t sent = countRows(rank), arriving = countRows(getPrevious(rank));
      Array source = isStrided ? Array({sent, kColumns}, {1, sent + 1}, 4)
                               : makeDense(sent);
      Array result = makeDense(arriving);
      fillFor(source, rank);
      attn_buffer buffers[] = {source.upload(team, rank),
                               result.upload(team, rank)};
      attn_context *context = team.getContext(rank);
      check(
          attn_call(&program.function, context, nullptr, buffers, buffers + 1));
      fillFor(result, getPrevious(rank));
      EXPECT_TRUE(result.matchesDevice()) << "rank " << rank;
      EXPECT_TRUE(source.matchesDevice()) << "rank " << rank;
      auto statistics = ask<attn_statistics>(attn_context_statistics, context);
      EXPECT_EQ(statistics.bytes_received, arriving * kRowBytes);
      EXPECT_EQ(statistics.send_recv, sent + arriving > 0 ? 1 : 0);
    });
    team.close();
  }

  void checkPlainShift(const std::function<int64_t(int64_t)> &countRows,
                       bool isStrided = false) {
    checkShift(
        countRows,
        [&](attn_rt_call *call, int64_t rank, const View &source,
            const View &result) {
          receive(call, start(call, rank, source, result.sizes[0]), result);
        },
        isStrided);
  }

  Team team{GetParam(), getTestGpus()};
};

TEST_P(Transfer, MovesBlocksOfDifferentSizes) {
  checkPlainShift([](int64_t rank) { return rank + 1; });
}

TEST_P(Transfer, PacksAStridedSource) {
  checkPlainShift([](int64_t rank) { return rank + 2; }, /*isStrided=*/true);
}

// Rank 0 only sends, rank 1 only receives, and the others take no part.
TEST_P(Transfer, EmptySidesNeedNoMatch) {
  checkPlainShift([](int64_t rank) { return rank == 0 ? 3 : 0; });
}

// The piece that is allocated next would take the place of a freed one.
TEST_P(Transfer, KeepsAFreedSourceUntilTheWait) {
  auto body = [&](attn_rt_call *call, int64_t rank, const View &source,
                  const View &result) {
    auto copyToWorkspace = [&](const View &view) {
      View copy = makeDenseView(
          toAddress(attn_rt_allocate(call, 4 * kRowBytes)), {{4, kColumns}}, 4);
      attn_rt_copy(call, &view, &copy);
      return copy;
    };
    View packed = copyToWorkspace(source);
    attn_rt_transfer *transfer = start(call, rank, packed, 4);
    attn_rt_free(call, packed.data);
    View other = copyToWorkspace(result);
    EXPECT_NE(other.data, packed.data);
    receive(call, transfer, result);
    attn_rt_free(call, other.data);

    View reused = copyToWorkspace(source);
    EXPECT_EQ(reused.data, packed.data);
    attn_rt_free(call, reused.data);
  };
  checkShift([](int64_t) { return 4; }, body);
}

TEST_P(Transfer, MeasuresAlikeWithoutBuffers) {
  Shape block = {4, kColumns};
  Program program(team.size(), ATTN_I32, {block}, {block},
                  [&](attn_rt_call *call, int64_t rank, const int64_t *) {
                    void *first = attn_rt_allocate(call, 4096);
                    attn_rt_transfer *transfer =
                        start(call, rank, bindWhole(call, 0, block), 4);
                    attn_rt_free(call, first);
                    attn_rt_free(call, attn_rt_allocate(call, 4096));
                    receive(call, transfer, bindWhole(call, 1, block));
                  });
  auto measure = [&](const attn_buffer *buffer) {
    int64_t bytes = 0;
    check(attn_call_workspace(&program.function, team.getContext(0), nullptr,
                              buffer, buffer, &bytes));
    return bytes;
  };
  attn_buffer buffer{team.allocate(0, 4 * kRowBytes), nullptr};
  EXPECT_EQ(measure(nullptr), measure(&buffer));
}

TEST_P(Transfer, AFailureInFlightReleasesAllRanks) {
  Shape block = {4, kColumns};
  int passes = 0;
  Program program(team.size(), ATTN_I32, {block}, {block},
                  [&](attn_rt_call *call, int64_t rank, const int64_t *) {
                    View source = bindWhole(call, 0, block);
                    View result = bindWhole(call, 1, block);
                    attn_rt_transfer *first = start(call, rank, source, 4);
                    // The first pass only measures. In the second, rank 1 is
                    // its own next.
                    if (rank == 1 && ++passes == 2)
                      start(call, getPrevious(rank), source, 4);
                    receive(call, first, result);
                    for (int64_t step = 0; step < team.size(); ++step)
                      receive(call, start(call, rank, source, 4), result);
                  });
  team.forEachRank([&](int64_t rank) {
    attn_context *context = team.getContext(rank);
    attn_buffer source{team.allocate(rank, 4 * kRowBytes), nullptr};
    attn_buffer result{team.allocate(rank, 4 * kRowBytes), nullptr};
    attn_status status =
        attn_call(&program.function, context, nullptr, &source, &result);
    EXPECT_THAT(status ? status : attn_context_synchronize(context),
                failsWith(rank == 1 ? ATTN_INVALID_ARGUMENT : ATTN_ABORTED,
                          "ring.mlir:1:2: rank 1 cannot send to itself"));
  });
  team.close();
}

TEST_P(Transfer, RefusesABodyThatDoesNotWait) {
  Shape block = {4, kColumns};
  Program program(team.size(), ATTN_I32, {block}, {},
                  [&](attn_rt_call *call, int64_t rank, const int64_t *) {
                    start(call, rank, bindWhole(call, 0, block), 4);
                  });
  int64_t bytes = 0;
  EXPECT_THAT(attn_call_workspace(&program.function, team.getContext(0),
                                  nullptr, nullptr, nullptr, &bytes),
              failsWith(ATTN_INTERNAL_ERROR, "does not wait"));
}

INSTANTIATE_TEST_SUITE_P(Ranks, Transfer, testing::Values(2, 3, 5),
                         testing::PrintToStringParamName());

} // namespace attn::test
