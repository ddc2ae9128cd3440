//===- Selection.cpp - The heads and rows that attend together ------------===//

#include "Selection.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

Value LocalProblem::createRows(Value model, RowSets subset, RowSets all,
                               Type element) const {
  auto type = cast<RankedTensorType>(model.getType());
  size_t stack = type.getRank() == kPartialRank;
  SmallVector<int64_t> shape(type.getShape());
  SmallVector<Value> sizes;
  for (auto [dim, set, whole] : {std::tuple(kBatchDim, batches, batches),
                                 std::tuple(kHeadDim, subset.heads, all.heads),
                                 std::tuple(kRowDim, subset.rows, all.rows)}) {
    if (set != whole)
      shape[stack + dim] = ShapedType::kDynamic;
    if (ShapedType::isDynamic(shape[stack + dim]))
      sizes.push_back(CountOp::create(builder, set));
  }
  return tensor::EmptyOp::create(
      builder, shape, element ? element : type.getElementType(), sizes);
}

Value LocalProblem::take(Value source, RowSets subset, RowSets all,
                         Type element) const {
  if (subset == all && (!element || element == getElementTypeOrSelf(source)))
    return source;
  Value empty = createRows(source, subset, all, element);
  return TakeOp::create(builder, empty.getType(), source, empty, subset.heads,
                        subset.rows, all.heads, all.rows)
      ->getResult(0);
}

Value LocalProblem::put(Value source, RowSets subset, Value destination,
                        RowSets all, bool add) const {
  if (subset == all && !add)
    return source;
  return PutOp::create(builder, destination.getType(), source, destination,
                       subset.heads, subset.rows, all.heads, all.rows, add)
      ->getResult(0);
}

Value LocalProblem::clear(Value destination) const {
  return ZerosOp::create(builder, destination.getType(), destination)
      ->getResult(0);
}

void LocalProblem::accumulate(Expr &sum, Value terms, RowSets subset,
                              RowSets all) const {
  sum = {builder,
         Value(sum) ? put(terms, subset, sum, all, /*add=*/true) : terms};
}

Value Selection::selectRows(Value part, SplitAttr split) const {
  if (isEverything())
    return part;
  return DilateOp::create(problem.builder, part, branch.segment, branch.rate,
                          offset, split.getLayout() == Layout::Striped);
}

MaskAttr Selection::getReach() const {
  // Fewer keys move the diagonal to the left.
  if (!problem.hasKeyLengths || !mask.getBottomRight())
    return mask;
  return MaskAttr::get(mask.getContext(), mask.getCausal(),
                       mask.getBottomRight(), MaskAttr::kOpen, mask.getRight(),
                       mask.getBranches(), mask.getTorchscaleOffsets());
}

/// Heads of one class are `period` apart, or with torchscale's offsets, are
/// that many in a row.
void Selection::selectClass(Branch selected, Expr index, int64_t period) {
  LocalBuilder &builder = problem.builder;
  auto keepEvery = [&](Value heads, int64_t step, Expr first) {
    return DilateOp::create(builder, heads, step, step, first,
                            /*striped=*/false);
  };
  int64_t groupSize = problem.groupSize;
  branch = selected;
  if (problem.mask.getTorchscaleOffsets()) {
    offset = index;
    Expr one = index.like(1);
    queries.heads = ClipOp::create(
        builder, queries.heads,
        RunOp::create(builder, index * period, one, one, index.like(period)));
  } else {
    offset = index % branch.rate;
    queries.heads = keepEvery(queries.heads, period, index);
    if (period > groupSize)
      keyHeads = keepEvery(keyHeads, period / groupSize, index / groupSize);
  }
  keyHeads = ClipOp::create(
      builder, keyHeads, GroupsOp::create(builder, queries.heads, groupSize));
  queries.rows = selectRows(queries.rows, problem.splits.queries);
}

void Selection::forEach(const LocalProblem &problem, const Carried &carried,
                        function_ref<void(const Selection &)> visit) {
  MaskAttr mask = problem.mask;
  if (!mask)
    mask = MaskAttr::get(problem.builder.getContext(), /*causal=*/false,
                         /*bottomRight=*/false);
  if (!mask.isDilated())
    return visit({problem, mask});

  int64_t headCount = problem.headCount;
  for (Branch branch : mask.getBranches()) {
    Selection selection(problem, mask.withinBranch(branch));
    if (branch.rate == 1) {
      visit(selection);
      continue;
    }
    // Above the group size, a period of whole groups spaces the K/V heads of a
    // class evenly too.
    int64_t period = std::min(branch.rate, headCount);
    if (period > problem.groupSize)
      period = std::lcm(period, problem.groupSize);
    int64_t classes = std::min(period, headCount);
    if (mask.getTorchscaleOffsets()) {
      period = divideUp(headCount, branch.rate);
      classes = divideUp(headCount, period);
    }
    Expr zero(problem.builder, problem.builder.getConstant(0));
    loop(zero, zero.like(classes), carried, [&](Expr index) {
      selection.selectClass(branch, index, period);
      visit(selection);
    });
  }
}
