//===- StepwiseBackward.cpp - Gradients as sums over steps ----------------===//

#include "Stepwise.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Gradients go by the numbers of Q, K and V.
class GradientSums {
public:
  GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
               ArrayRef<Shard> operands, const LocalClauses &clauses,
               ArrayRef<size_t> wanted);

  /// Also adds up the gradient of the bias, which has this layout.
  void includeBias(Shard layout);
  void addAll();
  Value getBias() const { return biasSum.front(); }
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
  const LocalClauses &clauses;
  ArrayRef<size_t> wanted;
  /// Of the gradients that are wanted.
  SmallVector<Expr> querySum, keySums, biasSum;
};
} // namespace

GradientSums::GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
                           ArrayRef<Shard> operands,
                           const LocalClauses &clauses, ArrayRef<size_t> wanted)
    : problem(problem), op(op), operands(operands), clauses(clauses),
      wanted(wanted) {
  // Without dilation, the terms of the rank's own block start each sum.
  for (size_t gradient : wanted)
    (gradient == kQuery ? querySum : keySums)
        .emplace_back(problem.builder, problem.isDilated()
                                           ? problem.clear(createTerms(
                                                 gradient, getSets(gradient)))
                                           : nullptr);
}

void GradientSums::includeBias(Shard layout) {
  layout.wholeType =
      layout.wholeType.clone(getScoreType(layout.wholeType.getElementType()));
  biasSum.emplace_back(
      problem.builder,
      problem.clear(problem.builder.createEmpty(layout).value));
}

SmallVector<Value> GradientSums::visit(const Selection &selection,
                                       ArrayRef<Value> selected,
                                       const KeyBlock &block) {
  Step step{problem, selection, selected[kQuery], block};
  Clauses local = clauses.select(selection, block);
  APFloat scale(problem.scale);
  for (Expr &sum : biasSum) {
    Value empty = clauses.createBiasTerms(selection, block);
    auto terms = step.create<LocalBiasBackwardOp>(
        empty.getType(), selected[kOut], selected[kLse], selected[kOutGradient],
        empty, local.getValues(), problem.groupSize, scale, step.getMask(),
        local.getNames());
    sum = {problem.builder,
           clauses.addBiasTerms(sum, terms->getResult(0), selection, block)};
  }

  Value terms[kOut];
  SmallVector<Type> types;
  for (size_t gradient : wanted) {
    terms[gradient] = createTerms(
        gradient, gradient == kQuery ? selection.queries : block.sets);
    types.push_back(terms[gradient].getType());
  }
  auto gradients = step.create<LocalSdpaBackwardOp>(
      types, selected[kOut], selected[kLse], selected[kOutGradient],
      local.getValues(), terms[kQuery], terms[kKey], terms[kValue],
      problem.groupSize, scale, step.getMask(), op.getDeterministic(),
      local.getNames());
  for (Expr &sum : querySum)
    problem.accumulate(sum, gradients->getResult(0), selection.queries,
                       problem.queries);
  return gradients->getResults().drop_front(querySum.size());
}

void GradientSums::addAll() {
  if (wanted.empty() && biasSum.empty())
    return;
  Selection::forEach(
      problem, {&querySum, &keySums, &biasSum},
      [&](const Selection &selection) {
        SmallVector<Value> selected;
        for (auto [tensor, operand] :
             llvm::enumerate(operands.take_front(kOutGradient + 1)))
          selected.push_back(tensor == kKey || tensor == kValue
                                 ? nullptr
                                 : selection.takeQueries(operand.value));
        auto visitBlock = [&](const KeyBlock &block) {
          return visit(selection, selected, block);
        };
        Ring(problem, selection)
            .run({&querySum, &biasSum}, keySums, visitBlock);
      });
}

Value GradientSums::get(size_t gradient, Type element) {
  Value sum = gradient == kQuery ? querySum.front()
              : gradient == kKey ? keySums.front()
                                 : keySums.back();
  return problem.take(sum, getSets(gradient), getSets(gradient), element);
}

/// No step can weigh its keys before these sums are complete, so K alone goes
/// round first.
static Value sumWeights(LocalProblem problem, const LocalClauses &clauses,
                        ArrayRef<Shard> operands) {
  problem.v = nullptr;
  LocalBuilder &builder = problem.builder;
  Shard sums = builder.createEmpty(operands[kLse]);
  SmallVector<Expr> total{{builder, problem.clear(sums.value)}};
  Selection::forEach(problem, {&total}, [&](const Selection &selection) {
    Value q = selection.takeQueries(operands[kQuery].value),
          lse = selection.takeQueries(operands[kLse].value);
    auto visit = [&](const KeyBlock &block) {
      Clauses local = clauses.select(selection, block).without(Clause::DLse);
      Value empty =
          problem.createRows(sums.value, selection.queries, problem.queries);
      auto terms = LocalWeightSumsOp::create(
          builder, empty.getType(), problem.batches, selection.queries.heads,
          selection.queries.rows, block.sets.heads, block.sets.rows,
          problem.queryLength, problem.keyLength, q, block.k, lse, empty,
          local.getValues(), problem.groupSize, APFloat(problem.scale),
          problem.mask ? selection.mask : nullptr, local.getNames());
      problem.accumulate(total.front(), terms->getResult(0), selection.queries,
                         problem.queries);
      return SmallVector<Value>();
    };
    SmallVector<Expr> noSums;
    Ring(problem, selection).run({&total}, noSums, visit);
  });
  sums.value = total.front();
  return builder
      .sum(sums, llvm::to_vector_of<StringAttr>(problem.splits.mergeAxes), sums)
      .value;
}

SmallVector<Shard> attn::buildStepwise(const LocalProblem &problem,
                                       SdpaBackwardOp op,
                                       OpPartitioner &partitioner,
                                       ArrayRef<Shard> operands) {
  size_t first = operands.size();
  auto results = llvm::map_to_vector(
      llvm::seq<size_t>(op->getNumResults()), [&](size_t gradient) {
        return partitioner.getResultLayout(first + gradient);
      });
  auto wanted =
      llvm::filter_to_vector(llvm::seq<size_t>(kOut), [&](size_t gradient) {
        return partitioner.isWanted(first + gradient);
      });
  Variant variant(op);
  LocalClauses clauses(problem, variant, operands);
  // Without sinks, the gradient of a bias with one column needs no weights.
  bool needsWeights = !wanted.empty();
  for (auto [clause, result] : llvm::zip_equal(
           getDifferentiated(variant.clauses), op.getClauseGradients()))
    needsWeights |=
        !result.use_empty() &&
        (variant.has(Clause::Sinks) || !needsNoKeys(clause, result.getType()));
  if (variant.needsWeightSums() && needsWeights)
    clauses.addWeightSums(sumWeights(problem, clauses, operands));
  GradientSums sums(problem, op, operands, clauses, wanted);

  Shard *summedBias = nullptr;
  for (auto [index, clause] :
       llvm::enumerate(getDifferentiated(clauses.getAll()))) {
    Shard &result = results[kOut + index];
    if (!partitioner.isWanted(first + kOut + index))
      continue;
    if (needsNoKeys(clause, result.wholeType)) {
      result.value = createRowGradient(
          problem.builder, operands[kOut].value, operands[kLse].value,
          operands[kOutGradient].value, clauses.getAll(),
          problem.builder.createEmpty(result).value);
    } else {
      summedBias = &result;
      sums.includeBias(result);
    }
  }

  sums.addAll();
  for (auto [gradient, result] : llvm::enumerate(results)) {
    if (llvm::is_contained(wanted, gradient))
      result.value = sums.get(gradient, result.wholeType.getElementType());
    if (&result == summedBias)
      result.value = clauses.round(sums.getBias(), result);
    if (result.value)
      result = partitioner.storeResult(first + gradient, result);
  }
  return results;
}
