//===- PositionsTest.cpp - Picked sets against filtered lists -------------===//

#include "Pairs.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

using PositionsTest = PairsTest;

constexpr int64_t kLongest = 50;

/// Both questions that a set answers.
static testing::AssertionResult holds(const Positions<int64_t> &set,
                                      const PositionList &expected) {
  if (list(set) != expected)
    return testing::AssertionFailure()
           << testing::PrintToString(list(set)) << " should be "
           << testing::PrintToString(expected);
  for (int64_t position : llvm::seq<int64_t>(-2, kLongest + 3))
    if (set.countBelow(position) !=
        llvm::lower_bound(expected, position) - expected.begin())
      return testing::AssertionFailure()
             << "counts " << set.countBelow(position) << " below " << position;
  return testing::AssertionSuccess();
}

TEST_F(PositionsTest, DilateSelectsTheRowsOfABranch) {
  for (const Rows &rows : listRows({0, 1, 5, 24, kLongest}, /*parts=*/3))
    for (int64_t segment : {1, 2, 3, 4, 7, 8, 12, 64})
      for (int64_t rate : {1, 2, 3, 4, 5, 8, 13})
        for (int64_t offset :
             llvm::seq(rows.suits({segment, rate}) ? rate : 0)) {
          Rows selected = rows.dilate({segment, rate}, offset);
          ASSERT_TRUE(holds(selected.set, selected.positions))
              << selected.description;
        }
}

TEST_F(PositionsTest, DilateDoesNotOverflowAtTheLimits) {
  for (const Rows &rows : listRows({kLongest}, /*parts=*/2))
    for (Branch branch : {Branch{kMaxExtent, 3}, Branch{kMaxExtent, kMaxExtent},
                          Branch{7, kMaxExtent}, Branch{kMaxExtent - 1, 2}})
      if (rows.suits(branch)) {
        Rows selected = rows.dilate(branch, /*offset=*/1);
        ASSERT_TRUE(holds(selected.set, selected.positions))
            << selected.description;
      }
}

TEST_F(PositionsTest, DilateDoesNotOverflowInManySegments) {
  constexpr int64_t kLength = 1 << 20;
  auto selected = Positions<int64_t>::dilate(
      IndexSet<int64_t>::getInterval(0, kLength), {2, kMaxExtent},
      /*offset=*/0, /*isStriped=*/false);
  EXPECT_EQ(selected.count, kLength / 2);
  EXPECT_EQ(selected.getSpan().second, kLength - 1);
}

TEST_F(PositionsTest, SliceTwiceIsTheUnionOfTwoRanges) {
  for (const Rows &rows : listRows({13}, /*parts=*/2)) {
    int64_t past = rows.set.count + 1;
    for (int64_t begin : llvm::seq(past))
      for (int64_t end : llvm::seq(past))
        for (int64_t secondBegin : llvm::seq(begin, past))
          for (int64_t secondEnd : llvm::seq(end, past)) {
            PositionList expected;
            for (int64_t local : llvm::seq(rows.set.count))
              if ((begin <= local && local < end) ||
                  (secondBegin <= local && local < secondEnd))
                expected.push_back(rows.positions[local]);
            ASSERT_TRUE(
                holds(rows.set.sliceTwice(begin, end, secondBegin, secondEnd),
                      expected))
                << rows.description << ": " << begin << ", " << end << ", "
                << secondBegin << ", " << secondEnd;
          }
  }
}

TEST_F(PositionsTest, ClipKeepsWhatLiesWithinASpan) {
  std::vector<Rows> all = listRows({0, 4, 23}, /*parts=*/3);
  for (const Rows &rows : listRows({23}, /*parts=*/2))
    if (rows.suits({5, 2}))
      all.push_back(rows.dilate({5, 2}, /*offset=*/1));
  for (const Rows &rows : all)
    for (const Rows &span : all) {
      PositionList expected = rows.positions;
      llvm::erase_if(expected, [&](int64_t position) {
        return span.positions.empty() || position < span.positions.front() ||
               position > span.positions.back();
      });
      ASSERT_TRUE(holds(rows.set.clip(span.set), expected))
          << rows.description << " to " << span.description;
    }
}

TEST_F(PositionsTest, GeneratedCodeFoldsToTheSameNumbers) {
  IndexSet<int64_t> span{3, 2, 5, 4};
  for (const Rows &rows : listRows({5, 30}, /*parts=*/2)) {
    SCOPED_TRACE(rows.description);
    Positions<Expr> code = constant(rows.set);
    expectSame(code.clip(constant(span)), rows.set.clip(span));
    expectSame(
        code.sliceTwice(constant(0), constant(1), constant(2), constant(5)),
        rows.set.sliceTwice(0, 1, 2, 5));
    for (Branch branch : {Branch{8, 2}, Branch{7, 3}, Branch{1, 4}})
      if (rows.suits(branch))
        expectSame(Positions<Expr>::dilate(constant(rows.part), branch,
                                           constant(1), rows.isStriped()),
                   rows.dilate(branch, /*offset=*/1).set);
  }
}
