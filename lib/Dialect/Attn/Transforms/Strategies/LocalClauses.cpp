//===- LocalClauses.cpp - Clauses for the steps of a rank's attention -----===//

#include "LocalClauses.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

LocalClauses::LocalClauses(const LocalProblem &problem, const Variant &variant,
                           ArrayRef<Shard> given)
    : problem(problem), builder(problem.builder),
      operands(given.take_back(variant.clauses.getKinds().size())),
      kinds(variant.clauses.getKinds()) {
  for (auto [clause, shard] : llvm::zip_equal(kinds, operands)) {
    all.add(clause, shard.value);
    // The builder keeps them, so they must not first be made inside a loop.
    builder.getPositions(shard);
  }
  all.add(Clause::Variant, variant.createOp(builder));
}

const Shard &LocalClauses::getShard(Clause clause) const {
  return operands[llvm::find(kinds, clause) - kinds.begin()];
}

LocalClauses::Narrowing LocalClauses::narrow(Clause clause, const Shard &shard,
                                             const Selection &selection,
                                             const KeyBlock &block) const {
  const Value wanted[] = {problem.batches, selection.queries.heads,
                          selection.queries.rows, block.sets.rows,
                          block.sets.heads};
  Narrowing narrowing;
  for (auto [dim, held] : llvm::enumerate(builder.getPositions(shard))) {
    std::optional<PairDim> along =
        Variant(all).getPairDim(clause, shard.wholeType, dim);
    if (!along || along == kPairBatch || along > kKeyHead ||
        wanted[*along] == held)
      continue;
    narrowing.dims.push_back(dim);
    narrowing.subsets.push_back(wanted[*along]);
    narrowing.sets.push_back(held);
  }
  return narrowing;
}

Value LocalClauses::createEmpty(const Shard &shard, const Narrowing &narrowing,
                                Type element) const {
  SmallVector<int64_t> shape(
      cast<ShapedType>(shard.value.getType()).getShape());
  SmallVector<Value, 4> positions = builder.getPositions(shard);
  for (auto [dim, subset] :
       llvm::zip_equal(narrowing.dims, narrowing.subsets)) {
    shape[dim] = ShapedType::kDynamic;
    positions[dim] = subset;
  }
  SmallVector<Value> sizes;
  for (auto [extent, set] : llvm::zip_equal(shape, positions))
    if (ShapedType::isDynamic(extent))
      sizes.push_back(CountOp::create(builder, set));
  return tensor::EmptyOp::create(builder, shape, element, sizes);
}

Clauses LocalClauses::select(const Selection &selection, const KeyBlock &block,
                             bool finishes) const {
  Clauses selected;
  Value sums = all.get(Clause::WeightSums);
  if (sums)
    selected.add(Clause::WeightSums, selection.takeQueries(sums));
  for (auto [clause, shard] : llvm::zip_equal(kinds, operands)) {
    if (clause == Clause::Sinks && !sums && !finishes)
      continue;
    Narrowing narrowing = narrow(clause, shard, selection, block);
    Value value = shard.value;
    if (!narrowing.dims.empty()) {
      Value empty =
          createEmpty(shard, narrowing, shard.wholeType.getElementType());
      value = PickOp::create(builder, empty.getType(), value, empty,
                             narrowing.dims, narrowing.subsets, narrowing.sets)
                  ->getResult(0);
    }
    selected.add(clause, value);
  }
  selected.add(Clause::Variant, all.get(Clause::Variant));
  return selected;
}

Value LocalClauses::createBiasTerms(const Selection &selection,
                                    const KeyBlock &block) const {
  const Shard &bias = getShard(Clause::Bias);
  return createEmpty(bias, narrow(Clause::Bias, bias, selection, block),
                     getScoreType(bias.wholeType.getElementType()));
}

Value LocalClauses::addBiasTerms(Value sum, Value terms,
                                 const Selection &selection,
                                 const KeyBlock &block) const {
  Narrowing narrowing =
      narrow(Clause::Bias, getShard(Clause::Bias), selection, block);
  return PlaceOp::create(builder, sum.getType(), terms, sum, narrowing.dims,
                         narrowing.subsets, narrowing.sets)
      ->getResult(0);
}

Value LocalClauses::round(Value sum, const Shard &layout) const {
  if (layout.wholeType.getElementType() == getElementTypeOrSelf(sum))
    return sum;
  Value empty = builder.createEmpty(layout).value;
  return PickOp::create(builder, empty.getType(), sum, empty,
                        ArrayRef<int64_t>(), ValueRange(), ValueRange())
      ->getResult(0);
}
