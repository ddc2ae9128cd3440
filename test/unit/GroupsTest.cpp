//===- GroupsTest.cpp - Aligned splits against the owner of each head -----===//

#include "Harness.h"

#include "Dialect/Attn/Transforms/Shardings/Groups.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

namespace {
struct Heads {
  int64_t parts, groupCount, groupSize;

  int64_t getMemberOwner(SplitAttr members, int64_t member) const {
    return getOwner(members, parts, groupCount * groupSize, member);
  }

  bool areAligned(SplitAttr members, SplitAttr groups) const {
    return llvm::all_of(llvm::seq(groupCount * groupSize), [&](int64_t member) {
      return getMemberOwner(members, member) ==
             getOwner(groups, parts, groupCount, member / groupSize);
    });
  }

  bool cutsAGroup(SplitAttr members) const {
    return llvm::any_of(llvm::seq(groupCount * groupSize), [&](int64_t member) {
      return getMemberOwner(members, member) !=
             getMemberOwner(members, member - member % groupSize);
    });
  }
};

class GroupsTest : public AnalysisTest {
protected:
  void forEachSplit(function_ref<void(Grouping, Heads, SplitAttr)> check) {
    for (int64_t parts : {1, 2, 3, 4}) {
      Mesh mesh = declareMesh("a = " + Twine(parts));
      for (SplitAttr split : getSplits(parts))
        for (int64_t count : llvm::seq(1, 13))
          for (int64_t size : {1, 2, 3, 4, 8}) {
            check({mesh, count, size}, {parts, count, size}, split);
            ASSERT_FALSE(HasFailure())
                << count << " groups of " << size << " in " << parts
                << " parts under " << toString(split);
          }
    }
  }
};
} // namespace

TEST_F(GroupsTest, AlignedMeansThatEachRankHoldsTheGroupsOfItsMembers) {
  forEachSplit([&](Grouping grouping, Heads heads, SplitAttr members) {
    for (SplitAttr groups : getSplits(heads.parts))
      EXPECT_EQ(grouping.areAligned(members, groups),
                heads.areAligned(members, groups))
          << toString(groups);
  });
}

TEST_F(GroupsTest, SplitsOverOtherAxesAreNotAligned) {
  Mesh mesh = declareMesh("a = 2, b = 2");
  Grouping grouping(mesh, /*groupCount=*/4, /*groupSize=*/2);
  EXPECT_FALSE(grouping.areAligned(parseSplit("{a}"), parseSplit("{b}")));
  EXPECT_FALSE(grouping.areAligned(parseSplit("{a, b}"), parseSplit("{b, a}")));
}

TEST_F(GroupsTest, GroupsFollowMembersUnlessAGroupIsCut) {
  forEachSplit([](Grouping grouping, Heads heads, SplitAttr members) {
    if (SplitAttr groups = grouping.getGroupSplit(members))
      EXPECT_TRUE(heads.areAligned(members, groups)) << toString(groups);
    else
      EXPECT_TRUE(heads.cutsAGroup(members));
  });
}

TEST_F(GroupsTest, MembersFollowGroups) {
  forEachSplit([](Grouping grouping, Heads heads, SplitAttr groups) {
    if (groups.getLayout() == Layout::Zigzag &&
        heads.groupCount % (2 * heads.parts) != 0)
      return;
    SplitAttr members = grouping.getMemberSplit(groups);
    EXPECT_TRUE(heads.areAligned(members, groups)) << toString(members);
  });
}
