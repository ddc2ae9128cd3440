//===- MeshTest.cpp - Rank arithmetic against listed coordinates ----------===//

#include "Harness.h"

#include <map>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

namespace {
class MeshTest : public AnalysisTest {
protected:
  MeshTest() {
    for (int64_t a : llvm::seq(sizes["a"]))
      for (int64_t b : llvm::seq(sizes["b"]))
        for (int64_t c : llvm::seq(sizes["c"]))
          ranks.push_back({{"a", a}, {"one", 0}, {"b", b}, {"c", c}});
  }

  /// Gives `check` several lists of axes, each with every rank.
  void forEachRank(function_ref<void(ArrayRef<StringAttr>, int64_t)> check) {
    for (StringRef text : {"{}", "{a}", "{b}", "{c}", "{one}", "{a, b}",
                           "{b, a}", "{a, c}", "{c, a}", "{c, one, a, b}"})
      for (int64_t rank : llvm::seq(ranks.size())) {
        check(parseSplit(text).getAxes(), rank);
        ASSERT_FALSE(HasFailure()) << text.str() << " on rank " << rank;
      }
  }

  PositionList getCoordinates(int64_t rank, ArrayRef<StringAttr> axes) {
    PositionList coordinates;
    for (StringAttr axis : axes)
      coordinates.push_back(ranks[rank][axis]);
    return coordinates;
  }

  bool differOnlyAlong(int64_t rank, int64_t other, ArrayRef<StringAttr> axes) {
    return llvm::all_of(llvm::make_first_range(sizes), [&](StringRef axis) {
      return llvm::is_contained(axes, StringAttr::get(&context, axis)) ||
             ranks[rank][axis] == ranks[other][axis];
    });
  }

  /// The ranks that differ from `rank` only along `axes`, ascending.
  PositionList listGroup(int64_t rank, ArrayRef<StringAttr> axes) {
    PositionList group;
    for (int64_t other : llvm::seq(ranks.size()))
      if (differOnlyAlong(rank, other, axes))
        group.push_back(other);
    return group;
  }

  using ByAxis = std::map<StringRef, int64_t>;
  ByAxis sizes{{"a", 2}, {"one", 1}, {"b", 3}, {"c", 4}};
  Mesh mesh = declareMesh("a = 2, one = 1, b = 3, c = 4");
  /// The coordinates of each rank.
  std::vector<ByAxis> ranks;
};
} // namespace

TEST_F(MeshTest, PartsAreOrderedByCoordinatesMajorAxisFirst) {
  forEachRank([&](ArrayRef<StringAttr> axes, int64_t rank) {
    int64_t earlier = llvm::count_if(listGroup(rank, axes), [&](int64_t other) {
      return getCoordinates(other, axes) < getCoordinates(rank, axes);
    });
    EXPECT_EQ(mesh.getPartIndex(rank, axes), earlier);
  });
}

TEST_F(MeshTest, GroupsAscendAndHaveOneRankForEachPart) {
  forEachRank([&](ArrayRef<StringAttr> axes, int64_t rank) {
    PositionList group;
    for (int64_t member : llvm::seq(mesh.countParts(axes)))
      group.push_back(mesh.getGroupMember(rank, axes, member));
    EXPECT_EQ(group, listGroup(rank, axes));
  });
}

TEST_F(MeshTest, NeighborsGoRoundTheGroupInTheOrderOfParts) {
  forEachRank([&](ArrayRef<StringAttr> axes, int64_t rank) {
    PositionList ring = listGroup(rank, axes);
    llvm::sort(ring, [&](int64_t lhs, int64_t rhs) {
      return getCoordinates(lhs, axes) < getCoordinates(rhs, axes);
    });
    std::ranges::rotate(ring, llvm::find(ring, rank));
    for (int64_t hops : llvm::seq(2 * ring.size() + 1))
      EXPECT_EQ(mesh.getNeighbor(rank, axes, hops), ring[hops % ring.size()]);
  });
}

TEST_F(MeshTest, GeneratedCodeFoldsToTheSameNumbers) {
  forEachRank([&](ArrayRef<StringAttr> axes, int64_t rank) {
    EXPECT_EQ(fold(mesh.getPartIndex(constant(rank), axes)),
              mesh.getPartIndex(rank, axes));
    EXPECT_EQ(fold(mesh.getNeighbor(constant(rank), axes, constant(5))),
              mesh.getNeighbor<int64_t>(rank, axes, 5));
    for (int64_t member : llvm::seq(mesh.countParts(axes)))
      EXPECT_EQ(
          fold(mesh.getGroupMember(constant(rank), axes, constant(member))),
          mesh.getGroupMember(rank, axes, member));
  });
}

TEST_F(MeshTest, SimplifyLeavesOnlyAxesThatSplit) {
  for (auto [before, after] :
       {std::pair{"?", "{}"},
        {"{one} zigzag", "{}"},
        {"{c, one, a} striped 4", "{c, a} striped 4"},
        {"{one, a} weights [3, 1]", "{a} weights [3, 1]"}})
    EXPECT_EQ(toString(mesh.simplify(parseSplit(before))),
              toString(parseSplit(after)));
}

TEST_F(MeshTest, AModuleWithoutAMeshHasNoAxes) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Mesh none = Mesh::of(*module);
  EXPECT_TRUE(!none.getSymbol());
  EXPECT_TRUE(none.getAxes().empty());
}
