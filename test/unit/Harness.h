//===- Harness.h - What the unit tests share ------------------------------===//

#ifndef ATTN_TEST_UNIT_HARNESS_H
#define ATTN_TEST_UNIT_HARNESS_H

#include "attn/Dialect/Attn/IR/IndexSet.h"
#include "mlir/IR/OwningOpRef.h"

#include <gtest/gtest.h>

namespace mlir::attn::test {

using PositionList = std::vector<int64_t>;

/// The part that holds `position`, straight from the definition of each layout.
int64_t getOwner(SplitAttr split, int64_t parts, int64_t extent,
                 int64_t position);

/// The positions of one part, found by asking for the owner of each.
PositionList listPart(SplitAttr split, int64_t parts, int64_t extent,
                      int64_t index);

std::string toString(Attribute attribute);

/// Provides a module, and attributes from their text.
class AnalysisTest : public testing::Test {
protected:
  AnalysisTest();

  /// Gives the module its mesh, such as `a = 2, b = 3`, in place of any other.
  Mesh declareMesh(const Twine &axes);
  SplitAttr parseSplit(const Twine &text);
  MaskAttr parseMask(const Twine &text);

  /// Splits over the axis `a` of size `parts`, a few of each layout.
  SmallVector<SplitAttr> getSplits(int64_t parts);

  /// An index constant, in a function of the module.
  Expr constant(int64_t number);
  IndexSet<Expr> constant(IndexSet<int64_t> set);

  /// The number to which `expr` folds.
  std::optional<int64_t> fold(Expr expr);

  MLIRContext context{MLIRContext::Threading::DISABLED};

private:
  OwningOpRef<ModuleOp> module;
  ImplicitLocOpBuilder builder;
};

} // namespace mlir::attn::test

#endif // ATTN_TEST_UNIT_HARNESS_H
