//===- Pairs.cpp - Parts of a sequence, and masks pair by pair ------------===//

#include "Pairs.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::test;

PositionList test::list(const Positions<int64_t> &set) {
  PositionList positions;
  for (int64_t local : llvm::seq(set.count))
    positions.push_back(set.getPosition(local));
  return positions;
}

bool Rows::isConsecutive() const {
  return positions.empty() ||
         positions.back() - positions.front() < std::ssize(positions);
}

bool Rows::suits(Branch branch) const {
  return !isStriped() || (branch.segment % branch.rate == 0 &&
                          split.getBlock() % branch.rate == 0);
}

Rows Rows::dilate(Branch branch, int64_t offset) const {
  Rows rows = *this;
  rows.set = Positions<int64_t>::dilate(part, branch, offset, isStriped());
  llvm::erase_if(rows.positions, [&](int64_t position) {
    return position % branch.segment % branch.rate != offset;
  });
  rows.description += llvm::formatv(", by [{0}, {1}] at {2}", branch.segment,
                                    branch.rate, offset);
  return rows;
}

bool Problem::allows(int64_t query, int64_t key) const {
  if (query >= std::ssize(queries.positions) ||
      key >= std::ssize(keys.positions))
    return false;
  if (!attribute)
    return true;
  int64_t i = queries.positions[query], j = keys.positions[key];
  int64_t ahead =
      j - i - (attribute.getBottomRight() ? keys.length - queries.length : 0);
  int64_t left = attribute.getLeft(), right = attribute.getRight();
  return (!attribute.getCausal() || ahead <= 0) &&
         (left < 0 || -left <= ahead) && (right < 0 || ahead <= right) &&
         llvm::all_of(attribute.getBranches(), [&](Branch branch) {
           return i / branch.segment == j / branch.segment;
         });
}

Positions<Expr> PairsTest::constant(const Positions<int64_t> &set) {
  auto toCode = [&](const Positions<int64_t>::Level &level) {
    return constant(std::get<IndexSet<int64_t>>(level));
  };
  Positions<Expr> code = toCode(set.getLevels().front());
  for (const auto &level : set.getLevels().drop_front())
    code = code.at(toCode(level));
  return code;
}

Mask<Expr> PairsTest::getCode(const Problem &problem) {
  return {problem.attribute, constant(problem.queries.set),
          constant(problem.keys.set), constant(problem.queries.length),
          constant(problem.keys.length)};
}

void PairsTest::expectSame(const Positions<Expr> &code,
                           const Positions<int64_t> &set) {
  for (auto [ofCode, ofSet] :
       llvm::zip_equal(code.getLevels(), set.getLevels())) {
    auto actual = std::get<IndexSet<Expr>>(ofCode);
    auto level = std::get<IndexSet<int64_t>>(ofSet);
    EXPECT_EQ(fold(actual.start), level.start);
    EXPECT_EQ(fold(actual.block), level.block);
    EXPECT_EQ(fold(actual.stride), level.stride);
    EXPECT_EQ(fold(actual.count), level.count);
  }
}

std::vector<Rows> PairsTest::listRows(ArrayRef<int64_t> lengths,
                                      int64_t parts) {
  std::vector<Rows> rows;
  auto add = [&](SplitAttr split, int64_t count, int64_t length) {
    for (int64_t index : llvm::seq(count)) {
      auto part = IndexSet<int64_t>::getPart(split, count, length, index);
      rows.push_back({split, count, length, part, part,
                      listPart(split, count, length, index),
                      llvm::formatv("part {0}/{1} of {2} under {3}", index,
                                    count, length, toString(split))});
    }
  };
  for (int64_t length : lengths) {
    add(parseSplit("{}"), 1, length);
    for (SplitAttr split : getSplits(parts))
      add(split, parts, length);
  }
  return rows;
}

void PairsTest::forEachProblem(ArrayRef<Rows> rows,
                               function_ref<void(const Problem &)> check) {
  auto pairAll = [&](MaskAttr attribute, ArrayRef<Rows> selected) {
    for (const Rows &queries : selected)
      for (const Rows &keys : selected) {
        if (HasFailure() || (attribute && attribute.isDilated() &&
                             queries.length != keys.length))
          continue;
        check({attribute, queries, keys});
        ASSERT_FALSE(HasFailure())
            << toString(attribute) << "\nqueries: " << queries.description
            << "\nkeys: " << keys.description;
      }
  };
  pairAll(nullptr, rows);
  for (StringRef text :
       {"causal", "bottom_right", "causal, bottom_right", "window = [0, 0]",
        "window = [2, 1]", "window = [3, -1]", "window = [-1, 2]",
        "causal, window = [5, 9]", "bottom_right, window = [1, 4]",
        "causal, bottom_right, window = [2, -1]",
        "bottom_right, window = [9223372036854775807, 9223372036854775807]",
        "dilated = [[1, 1]]", "dilated = [[6, 1]]",
        "causal, dilated = [[4, 1]]", "window = [1, 2], dilated = [[3, 1]]"})
    pairAll(parseMask(text), rows);

  for (StringRef text :
       {"dilated = [[4, 2]]", "causal, dilated = [[8, 3]]",
        "window = [3, 2], dilated = [[6, 2]]", "dilated = [[2, 3]]"}) {
    MaskAttr mask = parseMask(text);
    Branch branch = mask.getBranches().front();
    for (int64_t offset : llvm::seq(branch.rate)) {
      std::vector<Rows> selected;
      for (const Rows &each : rows)
        if (each.suits(branch))
          selected.push_back(each.dilate(branch, offset));
      pairAll(mask.withinBranch(branch), selected);
    }
  }
}
