//===- StepwiseBackward.cpp - Gradients as sums over steps ----------------===//

#include "Stepwise.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Gradients go by the numbers of Q, K and V.
class GradientSums {
public:
  GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
               ArrayRef<Shard> operands, ArrayRef<size_t> wanted);

  void addAll();
  /// The sum, rounded to `element`.
  Value get(size_t gradient, Type element);

private:
  RowSets getSets(size_t gradient) const {
    return gradient == kQuery ? problem.queries : problem.keys;
  }
  Value createTerms(size_t gradient, RowSets subset) const {
    Value model = operands[gradient].value;
    return problem.createRows(model, subset, getSets(gradient),
                              getScoreType(getElementTypeOrSelf(model)));
  }
  /// Adds a block's terms of dQ, and returns those of dK and dV. `selected` has
  /// the op's operands with the selected queries.
  SmallVector<Value> visit(const Selection &selection, ArrayRef<Value> selected,
                           const KeyBlock &block);

  const LocalProblem &problem;
  SdpaBackwardOp op;
  ArrayRef<Shard> operands;
  ArrayRef<size_t> wanted;
  /// Of the gradients that are wanted.
  SmallVector<Expr> querySum, keySums;
};
} // namespace

GradientSums::GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
                           ArrayRef<Shard> operands, ArrayRef<size_t> wanted)
    : problem(problem), op(op), operands(operands), wanted(wanted) {
  // Without dilation, the terms of the rank's own block start each sum.
  for (size_t gradient : wanted)
    (gradient == kQuery ? querySum : keySums)
        .emplace_back(problem.builder, problem.isDilated()
                                           ? problem.clear(createTerms(
                                                 gradient, getSets(gradient)))
                                           : nullptr);
}

SmallVector<Value> GradientSums::visit(const Selection &selection,
                                       ArrayRef<Value> selected,
                                       const KeyBlock &block) {
  Value terms[kOut];
  SmallVector<Type> types;
  for (size_t gradient : wanted) {
    terms[gradient] = createTerms(
        gradient, gradient == kQuery ? selection.queries : block.sets);
    types.push_back(terms[gradient].getType());
  }
  auto step = createStep<LocalSdpaBackwardOp>(
      problem, selection, types, selected[kQuery], block, selected[kOut],
      selected[kLse], selected[kOutGradient],
      op.getDlse() ? selected.back() : nullptr, terms[kQuery], terms[kKey],
      terms[kValue]);
  step.setDeterministic(op.getDeterministic());
  for (Expr &sum : querySum)
    problem.accumulate(sum, step->getResult(0), selection.queries,
                       problem.queries);
  return step->getResults().drop_front(querySum.size());
}

void GradientSums::addAll() {
  Selection::forEach(
      problem, {&querySum, &keySums}, [&](const Selection &selection) {
        SmallVector<Value> selected;
        for (auto [tensor, operand] : llvm::enumerate(operands))
          selected.push_back(tensor == kKey || tensor == kValue
                                 ? nullptr
                                 : selection.takeQueries(operand.value));
        auto visitBlock = [&](const KeyBlock &block) {
          return visit(selection, selected, block);
        };
        Ring(problem, selection).run({&querySum}, keySums, visitBlock);
      });
}

Value GradientSums::get(size_t gradient, Type element) {
  Value sum = gradient == kQuery ? querySum.front()
              : gradient == kKey ? keySums.front()
                                 : keySums.back();
  return problem.take(sum, getSets(gradient), getSets(gradient), element);
}

SmallVector<Shard> attn::buildStepwise(const LocalProblem &problem,
                                       SdpaBackwardOp op,
                                       OpPartitioner &partitioner,
                                       ArrayRef<Shard> operands) {
  size_t first = operands.size();
  SmallVector<size_t> wanted;
  SmallVector<Shard> results;
  for (size_t gradient : {kQuery, kKey, kValue}) {
    results.push_back(partitioner.getResultLayout(first + gradient));
    if (partitioner.isWanted(first + gradient))
      wanted.push_back(gradient);
  }

  GradientSums sums(problem, op, operands, wanted);
  sums.addAll();
  for (size_t gradient : wanted) {
    Shard &result = results[gradient];
    result.value = sums.get(gradient, result.wholeType.getElementType());
    result = partitioner.storeResult(first + gradient, result);
  }
  return results;
}
