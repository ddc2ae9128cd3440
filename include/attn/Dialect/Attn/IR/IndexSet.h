//===- IndexSet.h - The positions that a rank holds -----------------------===//
//
// A part of a layout is one run of evenly spaced blocks. For 12
// positions on the second of three ranks:
//
//   position    0 1 2 3 4 5 6 7 8 9 10 11   start block stride count
//   contiguous  . . . . x x x x . . .  .      4     1      1     4
//   zigzag      . . x x . . . . x x .  .      2     2      6     4
//   striped     . x . . x . . x . . x  .      1     1      3     4
//
// `getPart` turns a layout into a run, and kernels and the runtime see only
// runs. A part of `balanced` is a few `Intervals`, which only the call knows.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_ATTN_IR_INDEXSET_H
#define ATTN_DIALECT_ATTN_IR_INDEXSET_H

#include "attn/Dialect/Attn/IR/Mesh.h"
#include "attn/Support/Expr.h"

namespace mlir::attn {

template <typename Int>
struct IndexSet {
  Int start, block, stride, count;

  static IndexSet getInterval(Int start, Int count) {
    Int one = constantLike(start, 1);
    return {start, one, one, count};
  }

  static IndexSet getRange(Int extent) {
    return getInterval(constantLike(extent, 0), extent);
  }

  /// Part `index` of the `parts` into which `split` divides `extent`. For
  /// `balanced`, only its count is right.
  static IndexSet getPart(SplitAttr split, int64_t parts, Int extent,
                          Int index);

  /// What `rank` holds of an argument or a result: its parts of all
  /// micro-batches, which are consecutive.
  static IndexSet getHeld(const Mesh &mesh, SplitAttr split, Int extent,
                          Int rank) {
    ArrayRef<StringAttr> axes = split.getAxes();
    Int index = mesh.getPartIndex(rank, axes);
    IndexSet first = getPart(split, mesh.countParts(axes), extent, index);
    if (!mesh.hasMicroAxis(axes))
      return first;
    IndexSet last = getPart(split, mesh.countParts(axes), extent,
                            index + (mesh.countMicroBatches() - 1));
    return getInterval(
        first.start,
        max(min(extent, last.start + last.count) - first.start, 0));
  }

  /// The global position of a local index.
  Int getPosition(Int local) const {
    return start + local / block * stride + local % block;
  }

  /// How many positions lie below `position`, which may be negative. For a
  /// member of the set, that is its local index.
  Int countBelow(Int position) const {
    Int offset = max(position - start, 0);
    return min(offset / stride * block + min(offset % stride, block), count);
  }

  /// The interval from the first position's group through the last one's.
  IndexSet getGroups(int64_t size) const {
    Int first = start / size;
    Int last = getPosition(max(count - 1, 0)) / size;
    return getInterval(first, select(equal(count, 0), count, last - first + 1));
  }
};

template <typename Int>
IndexSet<Int> IndexSet<Int>::getPart(SplitAttr split, int64_t parts, Int extent,
                                     Int index) {
  switch (split.getLayout()) {
  case Layout::Open:
  case Layout::Contiguous: {
    Int chunk = divideUp(extent, parts);
    Int start = index * chunk;
    return getInterval(start, clampTo(extent - start, chunk));
  }
  case Layout::Zigzag: {
    Int chunk = max(divideUp(extent, 2 * parts), 1);
    Int early = index * chunk, late = (2 * parts - 1 - index) * chunk;
    return {early, chunk, late - early,
            clampTo(extent - early, chunk) + clampTo(extent - late, chunk)};
  }
  case Layout::Striped: {
    Int block = constantLike(extent, split.getBlock());
    IndexSet stripes{index * block, block, block * parts, extent};
    stripes.count = stripes.countBelow(extent);
    return stripes;
  }
  case Layout::Balanced: {
    Int least = extent / parts, longer = extent % parts;
    return getInterval(index * least + min(index, longer),
                       select(index < longer, least + 1, least));
  }
  case Layout::Weighted: {
    ArrayRef<int64_t> sums = split.getWeightSums();
    // floor(extent * sum / total), without the overflow of that product.
    auto getBoundary = [&, total = sums.back()](Int part) {
      Int sum = lookup(sums, part);
      return extent / total * sum + extent % total * sum / total;
    };
    Int start = getBoundary(index);
    return getInterval(start, getBoundary(index + 1) - start);
  }
  }
  llvm_unreachable("unknown layout");
}

/// All parts of a static extent, in order.
SmallVector<IndexSet<int64_t>> getParts(const Mesh &mesh, SplitAttr split,
                                        int64_t extent);

/// Reports an index set that `op` uses and that does not come from `attn.run`
/// or, where the op allows it, from `attn.intervals` or `attn.subset`.
LogicalResult checkSetsAreRuns(Operation *op);

/// The operands of the `attn.run` that defines `set`.
IndexSet<Expr> getRun(ImplicitLocOpBuilder &builder, Value set);

} // namespace mlir::attn

#endif // ATTN_DIALECT_ATTN_IR_INDEXSET_H
