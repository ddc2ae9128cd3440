//===- IndexSetTest.cpp - Intersections against brute force ---------------===//

#include "Harness.h"
#include "Layout/Overlap.h"

#include <map>

namespace attn::test {

TEST(IndexSet, IntersectionMatchesBruteForce) {
  int64_t nonEmpty = 0;
  for (unsigned seed = 0; seed < 20000; ++seed) {
    Random random(seed);
    int64_t extent = random.pick(0, 200);
    IndexSet held = random.pickSet(extent), wanted = random.pickSet(extent);
    ASSERT_TRUE(isValid(held, extent)) << "seed " << seed;

    std::multimap<int64_t, int64_t> expected, actual;
    std::vector<int64_t> wantedPositions = listPositions(wanted);
    for (int64_t index = 0; int64_t position : listPositions(held)) {
      auto found = std::ranges::find(wantedPositions, position);
      if (found != wantedPositions.end())
        expected.emplace(index, found - wantedPositions.begin());
      ++index;
    }

    for (const Piece &piece : intersect(held, wanted)) {
      ASSERT_GT(piece.size(), 0) << "seed " << seed;
      auto [inner, middle, outer] = piece.loops;
      forEachIndex({outer.count, middle.count, inner.count}, [&](auto &index) {
        auto on = [&](Side side) {
          return piece.starts[side] + index[0] * piece.loops[2].strides[side] +
                 index[1] * piece.loops[1].strides[side] +
                 index[2] * piece.loops[0].strides[side];
        };
        EXPECT_EQ(on(Packed), std::ssize(actual)) << "seed " << seed;
        actual.emplace(on(Held), on(Wanted));
      });
    }
    ASSERT_EQ(actual, expected) << "seed " << seed;
    nonEmpty += !expected.empty();
  }
  EXPECT_GT(nonEmpty, 10000);
}

TEST(IndexSet, CostDoesNotGrowWithTheExtent) {
  constexpr int64_t extent = int64_t(1) << 40;
  IndexSet everything = range(0, extent);
  IndexSet striped{3, 1, 8, extent / 8};
  IndexSet wideStripes{1 << 20, 1 << 20, 4 << 20, extent / 4};
  IndexSet zigzag{extent / 8, extent / 8, 5 * (extent / 8), extent / 4};
  for (auto [held, wanted, count] :
       {std::tuple{striped, everything, extent / 8},
        {striped, wideStripes, extent / 32},
        {zigzag, striped, extent / 32},
        {wideStripes, zigzag, extent / 16}}) {
    std::vector<Piece> pieces = intersect(held, wanted);
    ASSERT_EQ(pieces.size(), 1U);
    EXPECT_EQ(pieces[0].size(), count);
  }
}

TEST(IndexSet, CommonPeriodMayExceed64Bits) {
  constexpr int64_t stride = int64_t(1) << 39;
  IndexSet held{0, 10, stride + 1, 20}, wanted{5, 10, stride - 1, 20};
  EXPECT_EQ(Overlap(Box({&held, 1}), Box({&wanted, 1})).getElementCount(),
            5 + 7);
}

TEST(IndexSet, RefusesMalformedSets) {
  EXPECT_TRUE(isValid({1, 2, 4, 3}, 6));
  EXPECT_FALSE(isValid({1, 2, 4, 3}, 5));
  EXPECT_FALSE(isValid({0, 0, 1, 1}, 9));
  EXPECT_FALSE(isValid({0, 3, 2, 1}, 9));
  EXPECT_FALSE(isValid({-1, 1, 1, 1}, 9));
  EXPECT_FALSE(isValid({0, 1, 1, -1}, 9));
}

TEST(Overlap, FindsWhatIsAlreadyPacked) {
  Sets whole = {range(0, 8), range(0, 4)};
  View view = makeDenseView(1024, Shape{8, 4}, 2);
  auto find = [&](const Sets &wanted) {
    return Overlap(Box(whole), Box(wanted)).findPacked(Held, view);
  };
  EXPECT_EQ(find({range(2, 3), range(0, 4)}), 1024 + 2 * 4 * 2);
  EXPECT_EQ(find({range(1, 1), range(1, 2)}), 1024 + 5 * 2);
  EXPECT_EQ(find({range(2, 3), range(0, 3)}), std::nullopt);
  EXPECT_EQ(find({{0, 2, 4, 3}, range(0, 4)}), std::nullopt);
}

TEST(StridedCopy, CoalescesLoopsAndWidensUnits) {
  Shape shape = {3, 5, 7, 8};
  View dense = makeDenseView(0, shape, 2), padded = dense;
  StridedCopy copy = StridedCopy::between(dense, dense);
  EXPECT_EQ(copy.loopCount, 0);
  EXPECT_EQ(copy.runItems, 3 * 5 * 7 * 8 * 2);

  padded.strides[1] = 60;
  padded.strides[0] = 5 * 60;
  copy = StridedCopy::between(padded, dense);
  EXPECT_EQ(copy.loopCount, 1);
  EXPECT_EQ(copy.runItems, 7 * 8 * 2);
  EXPECT_EQ(copy.getUnitBytes(), 8);
  copy.start.addresses[StridedCopy::Destination] += 2;
  EXPECT_EQ(copy.getUnitBytes(), 2);
}

TEST(StridedCopy, KeepsOffsetsBeyond32Bits) {
  constexpr int64_t rows = int64_t(1) << 33;
  Sets held = {range(0, rows), range(0, 4)};
  Sets wanted = {{rows / 2, 1, rows / 4, 2}, range(0, 4)};
  std::vector<StridedCopy> copies;
  Overlap(Box(held), Box(wanted))
      .forEachCopy(Held, makeDenseView(0, Shape{rows, 4}, 2), Wanted,
                   makeDenseView(0, Shape{2, 4}, 2),
                   [&](const StridedCopy &copy) { copies.push_back(copy); });
  ASSERT_EQ(copies.size(), 1U);
  EXPECT_EQ(copies[0].start.addresses[StridedCopy::Source], Address(4 * rows));
  EXPECT_EQ(copies[0].loops[0].strides[StridedCopy::Source], 2 * rows);
}

} // namespace attn::test
