//===- Selection.cpp - The heads and rows that attend together ------------===//

#include "Selection.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

Value LocalProblem::createRows(Value model, const RowSets &subset,
                               const RowSets &all, Type element) const {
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

/// The offsets, sizes and strides of a strided subset of `tensor`.
static std::array<SmallVector<OpFoldResult>, 3>
getSliceOperands(Builder &builder, Value tensor, const RowSets &subset) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0)),
      sizes = getAsIndexOpFoldResult(builder.getContext(), type.getShape()),
      strides(type.getRank(), builder.getIndexAttr(1));
  size_t dim = type.getRank() == kPartialRank;
  for (const Slice &slice : subset.slices) {
    if (slice.offset)
      offsets[dim] = getAsOpFoldResult(slice.offset);
    if (slice.offset || type.isDynamicDim(dim))
      sizes[dim] = getAsOpFoldResult(slice.size);
    if (slice.stride)
      strides[dim] = getAsOpFoldResult(slice.stride);
    ++dim;
  }
  return {offsets, sizes, strides};
}

/// No slice of a tensor with a static extent of 0 is valid.
static bool canSlice(const RowSets &subset, ValueRange tensors) {
  return subset.isStrided() && llvm::none_of(tensors, [](Value tensor) {
           return llvm::is_contained(
               cast<ShapedType>(tensor.getType()).getShape(), 0);
         });
}

static bool isDense(Branch branch) { return branch.rate == 1; }

bool LocalProblem::startsWithEverything() const {
  return hasOnlyEverything() || llvm::any_of(mask.getBranches(), isDense);
}

bool LocalProblem::hasOnlyEverything() const {
  return !mask || llvm::all_of(mask.getBranches(), isDense);
}

SmallVector<Value> LocalProblem::take(ValueRange sources, const RowSets &subset,
                                      const RowSets &all, Type element) const {
  if (sources.empty() ||
      (subset == all &&
       (!element || element == getElementTypeOrSelf(sources.front()))))
    return sources;
  if (canSlice(subset, sources))
    return llvm::map_to_vector(sources, [&](Value source) -> Value {
      assert(!element && "a view cannot round");
      auto [offsets, sizes, strides] =
          getSliceOperands(builder, source, subset);
      return tensor::ExtractSliceOp::create(builder, source, offsets, sizes,
                                            strides);
    });
  auto empties = llvm::map_to_vector(sources, [&](Value source) {
    return createRows(source, subset, all, element);
  });
  return TakeOp::create(builder, TypeRange(ValueRange(empties)), sources,
                        empties, subset.heads, subset.rows, all.heads, all.rows)
      .getResults();
}

void LocalProblem::update(SmallVectorImpl<Expr> &sums, ValueRange terms,
                          const RowSets &subset, const RowSets &all,
                          bool add) const {
  auto destinations = llvm::to_vector_of<Value>(sums);
  SmallVector<Value> results(terms);
  if (!add && canSlice(subset, destinations)) {
    // Bufferization finds that these are the views that were taken, and copies
    // nothing.
    for (auto [result, whole] : llvm::zip_equal(results, destinations)) {
      auto [offsets, sizes, strides] = getSliceOperands(builder, whole, subset);
      result = tensor::InsertSliceOp::create(builder, result, whole, offsets,
                                             sizes, strides);
    }
  } else if (!sums.empty() && (add || subset != all)) {
    results = PutOp::create(builder, TypeRange(ValueRange(destinations)), terms,
                            destinations, subset.heads, subset.rows, all.heads,
                            all.rows, add)
                  .getResults();
  }
  for (auto [sum, result] : llvm::zip_equal(sums, results))
    sum = {builder, result};
}

Value LocalProblem::clear(Value destination) const {
  return ZerosOp::create(builder, destination.getType(), destination)
      ->getResult(0);
}

Value Selection::selectRows(Value part, SplitAttr split) const {
  if (isEverything())
    return part;
  return DilateOp::create(problem.builder, part, branch.segment, branch.rate,
                          offset, split.getLayout() == Layout::Striped);
}

MaskAttr Selection::getReach() const {
  return attn::getReach(mask, problem.clauses);
}

/// Whether the selected rows of each part are evenly spaced among its own.
bool Selection::selectsEvenly(SplitAttr split) const {
  if (branch.segment % branch.rate != 0)
    return false;
  // The gaps between a part's blocks must be multiples of the rate. Other
  // stripes have been resharded.
  if (split.isConsecutive() || split.getLayout() == Layout::Striped)
    return true;
  std::optional<int64_t> length = getConstantIntValue(problem.queryLength);
  int64_t chunks = 2 * problem.mesh.countParts(split.getAxes());
  return length && divideUp(*length, chunks) % branch.rate == 0;
}

void Selection::selectOwnRows(RowSets &sets, const RowSets &all,
                              SplitAttr split, int64_t headStep) const {
  sets.rows = selectRows(sets.rows, split);
  if (!problem.splits.heads.isConsecutive() || !selectsEvenly(split))
    return;
  LocalBuilder &builder = problem.builder;
  Expr zero(builder, builder.getConstant(0)), one = zero.like(1);
  auto count = [&](Value set) {
    return Expr(builder, CountOp::create(builder, set));
  };
  auto locate = [&](Value set, Value whole, int64_t step) -> Slice {
    auto getFirst = [&](Value of) {
      return Expr(builder, PositionOp::create(builder, of, zero));
    };
    // Neither offset nor stride may reach past the tensor, at any rate.
    Expr size = count(set);
    return {size, select(0 < size, getFirst(set) - getFirst(whole), zero),
            select(1 < size, zero.like(step), one)};
  };
  sets.slices = {{count(problem.batches)},
                 locate(sets.heads, all.heads, headStep),
                 locate(sets.rows, all.rows, branch.rate)};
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
  int64_t headStep = 1, keyHeadStep = 1;
  if (problem.mask.getTorchscaleOffsets()) {
    offset = index;
    Expr one = index.like(1);
    queries.heads = ClipOp::create(
        builder, queries.heads,
        RunOp::create(builder, index * period, one, one, index.like(period)));
  } else {
    offset = index % branch.rate;
    queries.heads = keepEvery(queries.heads, period, index);
    headStep = period;
    if (period > groupSize) {
      keyHeadStep = period / groupSize;
      keys.heads = keepEvery(keys.heads, keyHeadStep, index / groupSize);
    }
  }
  keys.heads = ClipOp::create(
      builder, keys.heads, GroupsOp::create(builder, queries.heads, groupSize));
  selectOwnRows(queries, problem.queries, problem.splits.queries, headStep);
  selectOwnRows(keys, problem.keys, problem.splits.keys, keyHeadStep);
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
  // A dense branch goes first and stores the sums, which then need no clearing.
  auto branches = llvm::filter_to_vector(mask.getBranches(), isDense);
  llvm::copy_if(mask.getBranches(), std::back_inserter(branches),
                std::not_fn(isDense));
  for (Branch branch : branches) {
    Selection selection(problem, mask.withinBranch(branch));
    if (isDense(branch)) {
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
