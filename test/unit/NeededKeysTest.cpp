//===- NeededKeysTest.cpp - The keys that a ring sends --------------------===//

#include "Pairs.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

namespace {
class NeededKeysTest : public PairsTest {
protected:
  NeededKeysTest() { llvm::append_range(rows, listRows({5, 37}, /*parts=*/3)); }

  std::vector<Rows> rows = listRows({0, 1, 16, 37}, /*parts=*/2);
};
} // namespace

static PositionList listSeenKeys(const Problem &problem) {
  PositionList seen;
  for (int64_t key : llvm::seq(problem.keys.set.count))
    if (llvm::any_of(llvm::seq(problem.queries.set.count),
                     [&](int64_t query) { return problem.allows(query, key); }))
      seen.push_back(problem.keys.positions[key]);
  return seen;
}

/// What `attn.needed_keys` asks of its operands for gaps of this kind.
static std::optional<Gaps> getGaps(const Problem &problem) {
  const Rows &queries = problem.queries, &keys = problem.keys;
  if (queries.split.getLayout() == Layout::Zigzag)
    return Gaps::Zigzag;
  bool isWhole = keys.set.getLevels().size() == 1;
  bool keysRepeat = keys.isStriped()
                        ? queries.part.stride % keys.part.stride == 0
                        : keys.split.getLayout() != Layout::Zigzag && isWhole;
  Band<int64_t> band(problem.attribute, 0, 0);
  if (queries.isStriped() && keysRepeat &&
      queries.part.stride % band.segment.value_or(1) == 0)
    return Gaps::Striped;
  return std::nullopt;
}

/// Kernels find a key by `countBelow`, so that has to agree too.
static void expectExactly(const Positions<int64_t> &needed,
                          const Problem &problem) {
  PositionList seen = listSeenKeys(problem);
  ASSERT_EQ(list(needed), seen);
  for (int64_t position : llvm::seq<int64_t>(-1, problem.keys.length + 2))
    ASSERT_EQ(needed.countBelow(position),
              llvm::lower_bound(seen, position) - seen.begin())
        << "below " << position;
}

TEST_F(NeededKeysTest, IncludeEveryKeyThatIsSeen) {
  forEachProblem(rows, [](const Problem &problem) {
    PositionList needed = list(problem.getMask().getNeededKeys());
    EXPECT_TRUE(std::ranges::includes(needed, listSeenKeys(problem)));
    EXPECT_TRUE(std::ranges::includes(problem.keys.positions, needed));
  });
}

TEST_F(NeededKeysTest, AreExactForConsecutiveQueries) {
  forEachProblem(rows, [](const Problem &problem) {
    if (problem.queries.part.stride == 1)
      expectExactly(problem.getMask().getNeededKeys(), problem);
  });
}

TEST_F(NeededKeysTest, AreExactWithoutTheGapOfAZigzagPart) {
  forEachProblem(rows, [](const Problem &problem) {
    if (getGaps(problem) == Gaps::Zigzag)
      expectExactly(
          problem.getMask().getNeededKeys(Gaps::Zigzag, problem.queries.part),
          problem);
  });
}

TEST_F(NeededKeysTest, AreExactWithoutTheGapsBetweenStripes) {
  forEachProblem(rows, [](const Problem &problem) {
    if (getGaps(problem) == Gaps::Striped)
      expectExactly(
          problem.getMask().getNeededKeys(Gaps::Striped, problem.queries.part),
          problem);
  });
}

TEST_F(NeededKeysTest, GeneratedCodeFoldsToTheSameNumbers) {
  std::vector<Rows> few = listRows({21}, /*parts=*/2);
  few.resize(9);
  forEachProblem(few, [&](const Problem &problem) {
    IndexSet<int64_t> part = problem.queries.part;
    if (std::optional<Gaps> gaps = getGaps(problem))
      expectSame(getCode(problem).getNeededKeys(*gaps, constant(part)),
                 problem.getMask().getNeededKeys(*gaps, part));
    else
      expectSame(getCode(problem).getNeededKeys(),
                 problem.getMask().getNeededKeys());
  });
}
