//===- Pairs.h - Parts of a sequence, and masks pair by pair --------------===//

#ifndef ATTN_TEST_UNIT_PAIRS_H
#define ATTN_TEST_UNIT_PAIRS_H

#include "Harness.h"

#include "attn/Dialect/Attn/IR/Mask.h"

namespace mlir::attn::test {

PositionList list(const Positions<int64_t> &set);

/// One rank's share of the queries or of the keys.
struct Rows {
  bool isStriped() const { return split.getLayout() == Layout::Striped; }
  bool isConsecutive() const;

  /// Whether `attn.dilate` accepts the part.
  bool suits(Branch branch) const;
  Rows dilate(Branch branch, int64_t offset) const;

  SplitAttr split;
  int64_t parts, length;
  IndexSet<int64_t> part;
  /// The part, or a selection from it: by the formulas, and by the definition.
  Positions<int64_t> set;
  PositionList positions;
  std::string description;
};

struct Problem {
  Mask<int64_t> getMask() const {
    return {attribute, queries.set, keys.set, queries.length, keys.length};
  }

  /// The definition, for local indices. Rows beyond the last do not exist.
  bool allows(int64_t query, int64_t key) const;

  MaskAttr attribute;
  const Rows &queries, &keys;
};

class PairsTest : public AnalysisTest {
protected:
  using AnalysisTest::constant;
  Positions<Expr> constant(const Positions<int64_t> &set);
  Mask<Expr> getCode(const Problem &problem);

  /// Expects `code` to fold to the numbers of `set`.
  void expectSame(const Positions<Expr> &code, const Positions<int64_t> &set);

  /// The whole, and every part of every layout, of each length.
  std::vector<Rows> listRows(ArrayRef<int64_t> lengths, int64_t parts);

  /// Pairs all rows under masks of every kind, dilated branches among them.
  void forEachProblem(ArrayRef<Rows> rows,
                      function_ref<void(const Problem &)> check);
};

} // namespace mlir::attn::test

#endif // ATTN_TEST_UNIT_PAIRS_H
