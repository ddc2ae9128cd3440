//===- HiddenRows.cpp - Rows that a finite mask hides entirely ------------===//

#include "HiddenRows.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::arith;

/// Whether `value`, which may be null, could be a mask of its own that is as
/// low as `fill`. Products of Q and K, indices, the slope of a head and an
/// embedding of the pair's positions are taken to stay far above that. The
/// elements of any other tensor may be anything.
static bool mayHide(Tracer &tracer, const Scores &scores, Value value,
                    double fill) {
  if (!value)
    return false;
  auto isSlope = [&](Operation *op) {
    return isa<tensor::ExtractOp>(op) &&
           llvm::all_of(op->getUsers(), llvm::IsaPred<MulFOp>) &&
           llvm::none_of(ArrayRef{kPairBatch, kPairQuery, kPairKey},
                         [&](PairDim dim) {
                           return tracer.variesAlong(op->getResult(0), dim);
                         });
  };
  auto isEmbedding = [&](Value real) {
    const Indexed *leaf = tracer.getLeaf(real);
    auto op = leaf ? leaf->tensor.getDefiningOp<linalg::LinalgOp>() : nullptr;
    return op && getLookup(op) && op.getNumDpsInputs() == 1 &&
           tracer.variesAlong(real, kPairQuery) &&
           tracer.variesAlong(real, kPairKey) &&
           !tracer.variesAlong(real, kPairBatch);
  };
  SetVector<Operation *> slice = tracer.getSlice(value);
  auto isModerate = [&](Value real) {
    Operation *op = real.getDefiningOp();
    if (!isa<FloatType>(real.getType()) || real == scores.product)
      return true;
    if (std::optional<double> number = getNumber(real))
      return std::abs(*number) < std::sqrt(-fill);
    if (!slice.contains(op))
      return false;
    if (isa<DivFOp>(op))
      return std::abs(getNumber(op->getOperand(1)).value_or(0)) *
                 std::sqrt(-fill) >
             1;
    return isa<AddFOp, SubFOp, MulFOp, NegFOp, SelectOp, ExtFOp, TruncFOp,
               SIToFPOp, UIToFPOp, MinimumFOp, MaximumFOp, MinNumFOp, MaxNumFOp,
               math::AbsFOp, math::TanhOp>(op) ||
           isSlope(op) || isEmbedding(real);
  };
  return !isModerate(value) || llvm::any_of(slice, [&](Operation *op) {
    return !llvm::all_of(op->getOperands(), isModerate);
  });
}

/// Whether the ranges of the indices show that an i1 is always true.
static bool alwaysHolds(Tracer &tracer, Value condition,
                        ArrayRef<OpFoldResult> extents) {
  DenseMap<Value, ConstantIntRanges> ranges;
  auto getRange = [&](Value value) {
    auto found = ranges.find(value);
    return found != ranges.end()
               ? found->second
               : ConstantIntRanges::maxRange(
                     ConstantIntRanges::getStorageBitwidth(value.getType()));
  };
  constexpr unsigned kWidth = IndexType::kInternalStorageBitWidth;
  for (auto [dim, extent] : llvm::enumerate(extents)) {
    int64_t last = std::max<int64_t>(
        getConstantIntValue(extent).value_or(kMaxExtent) - 1, 0);
    ranges.try_emplace(
        tracer.getIndex(dim),
        ConstantIntRanges::fromUnsigned(APInt(kWidth, 0), APInt(kWidth, last)));
  }
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  for (Operation *op : tracer.getSlice(condition))
    if (auto inferring = dyn_cast<InferIntRangeInterface>(op);
        inferring && llvm::all_of(op->getOperandTypes(), isInteger) &&
        llvm::all_of(op->getResultTypes(), isInteger))
      inferring.inferResultRanges(
          llvm::map_to_vector(op->getOperands(), getRange),
          [&](Value result, const ConstantIntRanges &range) {
            ranges.try_emplace(result, range);
          });
  return getRange(condition).umin().isOne();
}

/// Tries the first key, and the key on the diagonal.
static bool everyRowHasKey(Tracer &tracer, const Scores &scores,
                           ArrayRef<OpFoldResult> extents) {
  auto meetsConditions = [&](Value key) {
    return llvm::all_of(scores.conditions, [&](Value condition) {
      return alwaysHolds(
          tracer, tracer.substitute(condition, tracer.getIndex(kPairKey), key),
          extents);
    });
  };
  if (scores.window.left == MaskAttr::kOpen &&
      meetsConditions(tracer.getIndexOrZero(Indexed::kFirst)))
    return true;
  std::optional<int64_t> queries = getConstantIntValue(extents[kPairQuery]),
                         keys = getConstantIntValue(extents[kPairKey]);
  // Without conditions, a query beyond the last key may still reach back to it.
  int64_t reach = scores.conditions.empty() ? scores.window.left : 0;
  return (extents[kPairQuery] == extents[kPairKey] ||
          (queries && keys && *queries - reach <= *keys)) &&
         meetsConditions(tracer.getIndex(kPairQuery));
}

HiddenRows attn::findHiddenRows(Tracer &tracer, const Scores &scores,
                                bool hasSinks, ArrayRef<OpFoldResult> extents) {
  double highest = *llvm::max_element(scores.fills);
  if (mayHide(tracer, scores, scores.addend, highest) ||
      mayHide(tracer, scores, scores.function, highest))
    return HiddenRows::Unknown;
  if (hasSinks || everyRowHasKey(tracer, scores, extents))
    return HiddenRows::None;
  // All hidden pairs must come to one score.
  bool absorbs =
      absorbsScores(highest) || (scores.addedMasks == 0 && !scores.addend);
  return llvm::all_equal(scores.fills) &&
                 scores.addedMasks + scores.selectsFills == 1 && absorbs
             ? HiddenRows::Even
             : HiddenRows::Unknown;
}

Value attn::fillHiddenRows(ImplicitLocOpBuilder &builder, SdpaOp op) {
  Value v = op.getValue(), out = op.getOut();
  Type wide = getElementTypeOrSelf(op.getLse());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, op.getLoc(), v);
  Expr keys(builder, getValueOrCreateConstantIndexOp(builder, op.getLoc(),
                                                     sizes[kRowDim]));
  sizes.erase(sizes.begin() + kRowDim);
  Value sums = createGeneric(
      builder, {{v, {0, 1, 3, 2}}},
      {createFilled(builder, tensor::EmptyOp::create(builder, sizes, wide), 0),
       {0, 1, 2}},
      [&](ArrayRef<Expr> x) { return x[1] + x[0].to(wide); });
  if (int64_t groupSize = op.getGroupSize(); groupSize != 1) {
    sizes.insert(sizes.begin() + kRowDim, builder.getIndexAttr(groupSize));
    Value repeated = createGeneric(
        builder, {{sums, {0, 1, 3}}},
        {tensor::EmptyOp::create(builder, sizes, wide), {0, 1, 2, 3}},
        [](ArrayRef<Expr> x) { return x[0]; });
    sums = tensor::CollapseShapeOp::create(
        builder, repeated, ArrayRef<ReassociationIndices>{{0}, {1, 2}, {3}});
  }

  sizes = tensor::getMixedSizes(builder, op.getLoc(), op.getQuery());
  sizes.back() = builder.getIndexAttr(op.getOut().getType().getShape().back());
  return createGeneric(
      builder,
      {{out, {0, 1, 2, 3}}, {op.getLse(), {0, 1, 2}}, {sums, {0, 1, 3}}},
      {tensor::EmptyOp::create(builder, sizes, getElementTypeOrSelf(out)),
       {0, 1, 2, 3}},
      [&](ArrayRef<Expr> x) {
        Expr mean = x[2] / max(keys, 1).to(wide);
        return select(equal(x[1], -std::numeric_limits<double>::infinity()),
                      mean.to(x[0].getType()), x[0]);
      });
}

Value attn::addGradientOfMeans(ImplicitLocOpBuilder &builder,
                               SdpaBackwardOp op) {
  Type wide = getElementTypeOrSelf(op.getLse());
  auto createZeros = [&](ArrayRef<OpFoldResult> sizes) {
    return createFilled(builder, tensor::EmptyOp::create(builder, sizes, wide),
                        0);
  };
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, op.getLoc(), op.getDout());
  sizes.erase(sizes.begin() + kRowDim);
  Value sums = createGeneric(
      builder, {{op.getDout(), {0, 1, 3, 2}}, {op.getLse(), {0, 1, 3}}},
      inOrder(createZeros(sizes)), [&](ArrayRef<Expr> x) {
        return x[2] +
               select(equal(x[1], kMinusInfinity), x[0].to(wide), x[2].like(0));
      });
  if (int64_t groupSize = op.getGroupSize(); groupSize != 1) {
    sizes[kHeadDim] =
        builder.getIndexAttr(op.getValue().getType().getDimSize(kHeadDim));
    Value zeros = createZeros(sizes);
    sizes.insert(sizes.begin() + kRowDim, builder.getIndexAttr(groupSize));
    Value grouped = tensor::ExpandShapeOp::create(
        builder, RankedTensorType::get(decomposeMixedValues(sizes).first, wide),
        sums, ArrayRef<ReassociationIndices>{{0}, {1, 2}, {3}}, sizes);
    sums = createGeneric(builder, {{grouped, {0, 1, 3, 2}}}, inOrder(zeros),
                         [](ArrayRef<Expr> x) { return x[1] + x[0]; });
  }

  Value dv = op.getDvalue();
  Expr keys(builder,
            builder.createOrFold<tensor::DimOp>(op.getValue(), kRowDim));
  return createGeneric(
      builder, {inOrder(dv), {sums, {0, 1, 3}}},
      inOrder(
          createEmptyLike(builder, op.getValue(), getElementTypeOrSelf(dv))),
      [&](ArrayRef<Expr> x) {
        return (x[0].to(wide) + x[1] / keys.to(wide)).to(x[0].getType());
      });
}
