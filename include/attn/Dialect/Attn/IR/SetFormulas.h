//===- SetFormulas.h - What the ops on index sets compute -----------------===//
//
// With `Expr`, `-attn-expand-index-sets` turns these formulas into arithmetic.
// With numbers, the cost model runs them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SETFORMULAS_H
#define ATTN_DIALECT_ATTN_IR_SETFORMULAS_H

#include "attn/Dialect/Attn/IR/Mask.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::attn {

/// Takes an op's index operands and its set operands, each in their order.
template <typename Int>
using SetFormula = std::function<Positions<Int>(
    ArrayRef<Int>, ArrayRef<const Positions<Int> *>)>;

/// Null unless `op` computes an index set. The formula refers to `mesh`.
template <typename Int>
SetFormula<Int> getSetFormula(Operation *op, const Mesh &mesh) {
  using Run = IndexSet<Int>;
  return llvm::TypeSwitch<Operation *, SetFormula<Int>>(op)
      .Case([](RunOp) {
        return [](auto n, auto) { return Run{n[0], n[1], n[2], n[3]}; };
      })
      .Case([](RangeOp) {
        return [](auto n, auto) { return Run::getRange(n[0]); };
      })
      .Case([&](PartOp part) {
        SplitAttr split = part.getSplit();
        return [&mesh, split, parts = mesh.countParts(split.getAxes())](auto n,
                                                                        auto) {
          return Run::getPart(split, parts, n[0],
                              mesh.getPartIndex(n[1], split.getAxes()));
        };
      })
      .Case([](GroupsOp groups) {
        return [size = groups.getSize()](auto, auto sets) {
          return sets[0]->getGroups(size);
        };
      })
      .Case([](SubsetOp) {
        return [](auto, auto sets) { return sets[0]->at(*sets[1]); };
      })
      .Case([](ClipOp) {
        return [](auto, auto sets) { return sets[0]->clip(*sets[1]); };
      })
      .Case([](DilateOp dilate) {
        Branch branch{static_cast<int64_t>(dilate.getSegment()),
                      static_cast<int64_t>(dilate.getRate())};
        return [branch, isStriped = dilate.getStriped()](auto n, auto sets) {
          return Positions<Int>::dilate(sets[0]->getLevels().front(), branch,
                                        n[0], isStriped);
        };
      })
      .Case([](NeededKeysOp needed) {
        return [attribute = needed.getMask(),
                gaps = needed.getGaps()](auto n, auto sets) {
          Mask<Int> mask(attribute, *sets[1], *sets[0], n[0], n[1]);
          return gaps ? mask.getNeededKeys(*gaps, sets[2]->getLevels().front())
                      : mask.getNeededKeys();
        };
      })
      .Default(nullptr);
}

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SETFORMULAS_H
