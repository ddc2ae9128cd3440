//===- SetFormulas.h - What the ops on index sets compute -----------------===//
//
// With `Expr`, `-attn-expand-index-sets` turns these formulas into arithmetic.
// With numbers, the cost model runs them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_SETFORMULAS_H
#define ATTN_DIALECT_ATTN_IR_SETFORMULAS_H

#include "attn/Dialect/Attn/IR/Documents.h"
#include "attn/Dialect/Attn/IR/Mask.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::attn {

/// Takes an op's index operands and its set operands, each in their order.
template <typename Int>
using SetFormula = std::function<Positions<Int>(
    ArrayRef<Int>, ArrayRef<const Positions<Int> *>)>;

/// See `attn.reach`. `documents` is null if they do not limit it.
template <typename Int>
Intervals<Int> findReach(const Band<Int> &band, const Positions<Int> &queries,
                         const Positions<Int> &batches, Int keyLength,
                         const Documents<Int> *documents) {
  Int zero = constantLike(keyLength, 0), reached = zero;
  auto runs = queries.getRuns();
  SmallVector<Int, kMaxIntervals> sizes;
  for (const IndexSet<Int> &run : runs)
    sizes.push_back(run.count);
  if (runs.size() == 1) {
    Int block = min(runs.front().block, queries.count);
    sizes = {block, queries.count - block};
  }

  Intervals<Int> keys;
  Int before = zero;
  for (Int size : sizes) {
    Int first = queries.getPosition(before);
    before = before + size;
    Int last = queries.getPosition(max(before - 1, 0));
    Int begin = band.hasBegin() ? max(band.getBegin(first), reached) : reached;
    Int end = band.hasEnd() ? min(band.getEnd(last), keyLength) : keyLength;
    if (documents) {
      auto entries = batches.getSpan();
      begin = max(begin, documents->findSpan(first, entries, keyLength).first);
      end = min(end, documents->findSpan(last, entries, keyLength).second);
    }
    Int count = select(equal(size, 0), zero, max(end - begin, 0));
    begin = select(equal(count, 0), reached, begin);
    keys.append(begin, count);
    reached = begin + count;
  }
  return keys;
}

/// What `split` gives part `index`.
template <typename Int>
Positions<Int> getPart(SplitAttr split, int64_t parts, Int extent, Int index,
                       const Documents<Int> &documents) {
  if (split.isBalanced())
    return documents.getPart(extent, parts, index);
  return IndexSet<Int>::getPart(split, parts, extent, index);
}

/// Whether the set of `op` depends on the call's documents.
inline bool followsDocuments(Operation *op) {
  auto part = dyn_cast<PartOp>(op);
  return isa<ReachOp>(op) || (part && part.getSplit().isBalanced());
}

/// Null unless `op` computes an index set. The formula refers to `mesh` and
/// `documents`.
template <typename Int>
SetFormula<Int> getSetFormula(Operation *op, const Mesh &mesh,
                              const Documents<Int> &documents) {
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
        return [&, split, parts = mesh.countParts(split.getAxes())](auto n,
                                                                    auto) {
          return getPart(split, parts, n[0],
                         mesh.getPartIndex(n[1], split.getAxes()), documents);
        };
      })
      .Case([](IntervalsOp) {
        return [](auto n, auto) {
          Intervals<Int> intervals;
          for (size_t index : llvm::seq(n.size() / 2))
            intervals.append(n[index], n[n.size() / 2 + index]);
          return intervals;
        };
      })
      .Case([&](ReachOp reach) {
        return [mask = reach.getMaskAttr(),
                limits = reach.getDocuments() ? &documents
                                              : nullptr](auto n, auto sets) {
          return findReach(Band<Int>(mask, n[0], n[1]), *sets[0], *sets[1],
                           n[1], limits);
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
          return Positions<Int>::dilate(sets[0]->getRuns().front(), branch,
                                        n[0], isStriped);
        };
      })
      .Case([](NeededKeysOp needed) {
        return [attribute = needed.getMask(),
                gaps = needed.getGaps()](auto n, auto sets) {
          Mask<Int> mask(attribute, *sets[1], *sets[0], n[0], n[1]);
          return gaps ? mask.getNeededKeys(*gaps, sets[2]->getRuns().front())
                      : mask.getNeededKeys();
        };
      })
      .Default(nullptr);
}

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_SETFORMULAS_H
