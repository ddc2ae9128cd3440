//===- BalanceTest.cpp - The layout `balanced` against brute force --------===//

#include "attn/Documents/Documents.h"

#include <algorithm>
#include <chrono>
#include <gtest/gtest.h>
#include <numeric>
#include <random>

using namespace attn;

/// Lengths are log-normal, and the last document is cut.
static std::vector<int64_t> drawOffsets(unsigned seed, int64_t tokens,
                                        double median) {
  std::mt19937_64 engine(seed);
  std::lognormal_distribution<double> lengths(std::log(median), 1.5);
  std::vector<int64_t> offsets{0};
  while (offsets.back() < tokens)
    offsets.push_back(
        std::min<int64_t>(offsets.back() + 1 + lengths(engine), tokens));
  return offsets;
}

/// The most pairs that a part has under a causal mask, over the mean.
static double measureImbalance(std::span<const int64_t> offsets, int64_t length,
                               int64_t parts) {
  std::vector<double> work(length), sums;
  for (size_t index = 1; index < offsets.size(); ++index)
    for (int64_t place = offsets[index - 1]; place < offsets[index]; ++place)
      work[place % length] +=
          1 + std::min(place - offsets[index - 1], place % length);
  for (const Chunks &chunks : balance(offsets, length, parts)) {
    double &sum = sums.emplace_back();
    for (auto [begin, end] : chunks)
      sum += std::reduce(work.begin() + begin, work.begin() + end);
  }
  return std::ranges::max(sums) * parts / std::reduce(sums.begin(), sums.end());
}

TEST(Balance, EachPositionHasOnePartAndEachPartItsSize) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    int64_t length = seed % 301, parts = 1 + seed % 13, entries = 1 + seed % 3;
    std::vector placement =
        balance(drawOffsets(seed, entries * length, 9), length, parts);
    ASSERT_EQ(std::ssize(placement), parts);
    std::vector<int> holders(length);
    for (int64_t part = 0; part < parts; ++part) {
      int64_t size = 0, reached = 0;
      for (auto [begin, end] : placement[part]) {
        ASSERT_TRUE(reached <= begin && begin <= end && end <= length) << seed;
        for (int64_t position = begin; position < end; ++position)
          ++holders[position];
        size += end - begin;
        reached = end;
      }
      ASSERT_EQ(size, length / parts + (part < length % parts)) << seed;
    }
    ASSERT_EQ(std::ranges::count(holders, 1), length) << seed;
  }
}

TEST(Balance, TheBusiestPartIsNearTheMean) {
  constexpr unsigned batches = 50;
  for (int64_t parts : {8, 32}) {
    for (int64_t entries : {1, 3}) {
      int64_t length = 8192 * parts;
      double sum = 0;
      for (unsigned seed = 0; seed < batches; ++seed)
        sum += measureImbalance(drawOffsets(seed, entries * length, 2048),
                                length, parts);
      EXPECT_LE(sum / batches, 1.05) << parts << " parts, " << entries;
    }
  }
}

TEST(Balance, OneDocumentIsAsEvenAsZigzag) {
  for (int64_t parts : {2, 5, 64})
    EXPECT_LE(measureImbalance({{0, 65536}}, 65536, parts), 1.02) << parts;
}

TEST(Balance, EqualDocumentsStayWhole) {
  std::vector<int64_t> offsets{0, 100, 200, 300, 400, 500, 600, 700, 800};
  for (const Chunks &chunks : balance(offsets, 800, 4))
    for (auto [begin, end] : chunks)
      EXPECT_TRUE(begin % 100 == 0 && end % 100 == 0) << begin << ", " << end;
}

// A sanitizer's time says nothing.
#if !__has_feature(address_sanitizer)
TEST(Balance, AMillionTokensOn128RanksTakeUnder10Milliseconds) {
  using Clock = std::chrono::steady_clock;
  std::vector offsets = drawOffsets(0, 1 << 20, 2048);
  auto fastest = Clock::duration::max();
  for (int attempt = 0; attempt < 10; ++attempt) {
    auto start = Clock::now();
    ASSERT_EQ(balance(offsets, 1 << 20, 128).size(), 128u);
    fastest = std::min(fastest, Clock::now() - start);
  }
  EXPECT_LT(fastest, std::chrono::milliseconds(10));
}
#endif
