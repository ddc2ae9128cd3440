//===- IndexSetTest.cpp - Parts against the definitions of the layouts ----===//

#include "Harness.h"

#include "attn/Dialect/Attn/IR/Limits.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

namespace {
using Set = IndexSet<int64_t>;

class IndexSetTest : public AnalysisTest {
protected:
  /// Gives `check` every part of many small splits, and what it should hold.
  void forEachPart(function_ref<void(Set, const PositionList &)> check) {
    for (int64_t parts : {1, 2, 3, 4, 7})
      for (SplitAttr split : getSplits(parts))
        for (int64_t extent : llvm::seq(60))
          for (int64_t index : llvm::seq(parts)) {
            check(Set::getPart(split, parts, extent, index),
                  listPart(split, parts, extent, index));
            ASSERT_FALSE(HasFailure())
                << "part " << index << " of " << parts << " of " << extent
                << " under " << toString(split);
          }
  }

  /// Checks extents that are too long to list. Parts whose counts add up, and
  /// whose blocks begin and end in their own positions, are the defined ones.
  void checkEdges(SplitAttr split, int64_t parts, int64_t extent) {
    SCOPED_TRACE(std::to_string(extent) + " under " + toString(split));
    int64_t total = 0;
    for (int64_t index : llvm::seq(parts)) {
      Set set = Set::getPart(split, parts, extent, index);
      total += set.count;
      for (int64_t local :
           {int64_t{0}, set.block - 1, set.block, set.count - 1}) {
        if (local < 0 || local >= set.count)
          continue;
        int64_t position = set.getPosition(local);
        ASSERT_LT(position, extent);
        ASSERT_EQ(getOwner(split, parts, extent, position), index);
        ASSERT_EQ(set.countBelow(position), local);
      }
    }
    EXPECT_EQ(total, extent);
  }
};
} // namespace

TEST_F(IndexSetTest, PartsHoldThePositionsOfTheirLayout) {
  forEachPart([](Set set, const PositionList &expected) {
    PositionList actual;
    for (int64_t local : llvm::seq(set.count))
      actual.push_back(set.getPosition(local));
    EXPECT_EQ(actual, expected);
  });
}

// Kernels and the runtime divide by both, also for empty parts.
TEST_F(IndexSetTest, BlocksAreNotEmptyAndDoNotOverlap) {
  forEachPart([](Set set, const PositionList &) {
    EXPECT_GE(set.block, 1);
    EXPECT_GE(set.stride, set.block);
  });
}

TEST_F(IndexSetTest, CountsBelowAnyPosition) {
  forEachPart([](Set set, const PositionList &positions) {
    for (int64_t limit : llvm::seq(-3, 70))
      ASSERT_EQ(set.countBelow(limit),
                llvm::lower_bound(positions, limit) - positions.begin())
          << "below " << limit;
  });
}

TEST_F(IndexSetTest, GroupsSpanTheFirstThroughTheLastMember) {
  forEachPart([](Set set, const PositionList &members) {
    for (int64_t size : {1, 2, 3, 8}) {
      Set groups = set.getGroups(size);
      if (members.empty()) {
        EXPECT_EQ(groups.count, 0);
        continue;
      }
      EXPECT_EQ(groups.getPosition(0), members.front() / size);
      EXPECT_EQ(groups.getPosition(groups.count - 1), members.back() / size);
      EXPECT_EQ(groups.count, members.back() / size - groups.start + 1);
    }
  });
}

TEST_F(IndexSetTest, HugeExtentsStripesAndMeshesDoNotOverflow) {
  for (int64_t extent : {kMaxExtent, kMaxExtent - 1, (int64_t{1} << 32) + 1})
    for (int64_t parts : {int64_t{3}, kMaxRanks})
      for (StringRef layout : {"", "zigzag", "striped", "striped 2147483647"})
        checkEdges(parseSplit("{a} " + layout), parts, extent);
}

TEST_F(IndexSetTest, HugeWeightsDoNotOverflow) {
  for (int64_t extent : {kMaxExtent, kMaxExtent - 1, kMaxWeightSum - 1})
    for (StringRef weights : {"2147483645, 1, 1", "1, 0, 2147483646",
                              "715827881, 715827883, 715827882"})
      checkEdges(parseSplit("{a} weights [" + weights + "]"), 3, extent);
}

TEST_F(IndexSetTest, GetPartsCountsOverAllAxesOfTheSplit) {
  Mesh mesh = declareMesh("a = 2, b = 5, c = 3");
  PositionList counts;
  for (Set part : getParts(mesh, parseSplit("{c, a}"), 13))
    counts.push_back(part.count);
  EXPECT_EQ(counts, (PositionList{3, 3, 3, 3, 1, 0}));
}

TEST_F(IndexSetTest, GeneratedCodeFoldsToTheSameNumbers) {
  constexpr int64_t parts = 3;
  for (SplitAttr split : getSplits(parts))
    for (int64_t extent : PositionList{0, 1, 5, 12, 29, kMaxExtent - 1})
      for (int64_t index : llvm::seq(parts)) {
        SCOPED_TRACE(testing::Message() << "part " << index << " of " << extent
                                        << " under " << toString(split));
        Set set = Set::getPart(split, parts, extent, index);
        auto code = IndexSet<Expr>::getPart(split, parts, constant(extent),
                                            constant(index));
        ASSERT_EQ(fold(code.start), set.start);
        ASSERT_EQ(fold(code.block), set.block);
        ASSERT_EQ(fold(code.stride), set.stride);
        ASSERT_EQ(fold(code.count), set.count);
        ASSERT_EQ(fold(code.getPosition(constant(set.count / 2))),
                  set.getPosition(set.count / 2));
        for (int64_t limit : PositionList{-2, extent / 2, extent + 1})
          ASSERT_EQ(fold(code.countBelow(constant(limit))),
                    set.countBelow(limit));
        ASSERT_EQ(fold(code.getGroups(4).start), set.getGroups(4).start);
        ASSERT_EQ(fold(code.getGroups(4).count), set.getGroups(4).count);
      }
}
