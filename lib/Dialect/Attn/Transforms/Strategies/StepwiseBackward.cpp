//===- StepwiseBackward.cpp - Gradients as sums over steps ----------------===//

#include "Stepwise.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/ScalarOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Gradients go by the numbers of Q, K and V.
class GradientSums {
public:
  GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
               ArrayRef<Shard> operands, const LocalClauses &clauses,
               ArrayRef<size_t> wanted);

  /// Also adds up the gradient of the bias or a capture, which has this layout.
  void include(const Differentiated &clause, Shard layout);

  void addAll();

  /// The same, after `addAll`. They come in the order of `include`.
  Value getClauseGradient(size_t index) const;

  /// The finished gradient, with these elements.
  Value get(size_t gradient, Type element);

private:
  /// What the steps of one selection have of each query.
  struct Queries {
    Value q, dout, statistics;
    /// Only for the gradients of clauses.
    Value out, lse;
    SmallVector<Expr> sum;
  };

  RowSets getSets(size_t gradient) const {
    return gradient == kQuery ? problem.queries : problem.keys;
  }
  Value createTerms(size_t gradient, const RowSets &subset) const {
    Value model = operands[gradient].value;
    return problem.createRows(model, subset, getSets(gradient),
                              getScoreType(getElementTypeOrSelf(model)));
  }
  /// A wide tensor with a row for each query, and room for a multiple of
  /// `rowStep` rows.
  Value createPerQuery(int64_t columns, int64_t rowStep = 1) const;
  /// Starts the sum of dQ, and returns the statistics.
  Value prepare();
  void addClauseTerms(const Step &step, const Queries &queries,
                      const Clauses &local);
  /// Adds a block's terms of dQ, and returns those of dK and dV.
  SmallVector<Value> visit(const Selection &selection, Queries &queries,
                           const KeyBlock &block);

  const LocalProblem &problem;
  SdpaBackwardOp op;
  ArrayRef<Shard> operands;
  const LocalClauses &clauses;
  ArrayRef<size_t> wanted;
  /// Whether no step takes only some rows of the sum of dQ.
  bool isTiled;
  /// Of the gradients that are wanted.
  SmallVector<Expr> querySum, keySums, clauseSums;
  SmallVector<std::pair<Differentiated, Shard>, 0> included;
};
} // namespace

GradientSums::GradientSums(const LocalProblem &problem, SdpaBackwardOp op,
                           ArrayRef<Shard> operands,
                           const LocalClauses &clauses, ArrayRef<size_t> wanted)
    : problem(problem), op(op), operands(operands), clauses(clauses),
      wanted(wanted), isTiled(problem.hasOnlyEverything() && mayTileSum(op)) {
  LocalBuilder &builder = problem.builder;
  for (size_t gradient : wanted)
    if (gradient != kQuery)
      keySums.emplace_back(
          builder,
          problem.startsWithEverything() && !Ring::defersOwnKeys(problem)
              ? nullptr
              : problem.clear(createTerms(gradient, problem.keys)));
}

Value GradientSums::prepare() {
  SmallVector<Value> empties{createPerQuery(kStatisticColumns)};
  Value sum;
  if (llvm::is_contained(wanted, kQuery)) {
    int64_t headSize = operands[kQuery].wholeType.getShape().back();
    sum = empties.emplace_back(createPerQuery(
        llvm::alignTo(headSize, kSumColumnStep), isTiled ? kSumRowStep : 1));
  }
  Clauses taken = getRowClauses(clauses.getAll());
  auto prepared = LocalStatisticsOp::create(
      problem.builder, TypeRange(ValueRange(empties)), operands[kOut].value,
      operands[kLse].value, operands[kOutGradient].value, empties.front(), sum,
      isTiled, taken.getValues(), taken.getNames());
  if (sum)
    querySum.emplace_back(problem.builder, prepared->getResult(1));
  return prepared->getResult(0);
}

Value GradientSums::createPerQuery(int64_t columns, int64_t rowStep) const {
  LocalBuilder &builder = problem.builder;
  auto type = cast<RankedTensorType>(operands[kLse].value.getType());
  SmallVector<OpFoldResult> sizes;
  for (auto [extent, set, step] :
       llvm::zip_equal(type.getShape(),
                       std::array{problem.batches, problem.queries.heads,
                                  problem.queries.rows},
                       std::array<int64_t, 3>{1, 1, rowStep})) {
    if (ShapedType::isStatic(extent))
      sizes.push_back(builder.getIndexAttr(llvm::alignTo(extent, step)));
    else
      sizes.push_back(Value(
          divideUp(Expr(builder, CountOp::create(builder, set)), step) * step));
  }
  sizes.push_back(builder.getIndexAttr(columns));
  return tensor::EmptyOp::create(builder, sizes, type.getElementType());
}

void GradientSums::include(const Differentiated &clause, Shard layout) {
  included.emplace_back(clause, layout);
  layout.wholeType =
      layout.wholeType.clone(getScoreType(layout.wholeType.getElementType()));
  Value empty = problem.builder.createEmpty(layout).value;
  clauseSums.emplace_back(problem.builder,
                          clause.clause == Clause::Bias
                              ? problem.clear(empty)
                              : createFilled(problem.builder, empty, 0));
}

void GradientSums::addClauseTerms(const Step &step, const Queries &queries,
                                  const Clauses &local) {
  LocalBuilder &builder = problem.builder;
  for (auto [clause, sum] :
       llvm::zip_equal(llvm::make_first_range(included), clauseSums)) {
    if (clause.clause == Clause::Bias) {
      Value empty = clauses.createBiasTerms(step.selection, step.block);
      auto terms = step.create<LocalBiasBackwardOp>(
          empty.getType(), queries.out, queries.lse, queries.dout, empty,
          local.getValues(), problem.groupSize, APFloat(problem.scale),
          step.getMask(), local.getNames());
      sum = {builder, clauses.addBiasTerms(sum, terms->getResult(0),
                                           step.selection, step.block)};
      continue;
    }
    Value empty =
        createEmptyLike(builder, sum, getElementTypeOrSelf(sum.getType()));
    auto terms = step.create<LocalCaptureBackwardOp>(
        empty.getType(), queries.out, queries.lse, queries.dout, empty,
        clause.capture, op.getDeterministic(), local.getValues(),
        problem.groupSize, APFloat(problem.scale), step.getMask(),
        local.getNames());
    sum = {builder,
           createGeneric(builder, inOrder(terms->getResult(0)), inOrder(sum),
                         [](ArrayRef<Expr> x) { return x[0] + x[1]; })};
  }
}

Value GradientSums::getClauseGradient(size_t index) const {
  const auto &[clause, layout] = included[index];
  return clause.clause == Clause::Bias
             ? clauses.round(clauseSums[index], layout)
             : convertElements(problem.builder, clauseSums[index],
                               layout.wholeType.getElementType());
}

SmallVector<Value> GradientSums::visit(const Selection &selection,
                                       Queries &queries,
                                       const KeyBlock &block) {
  Step step{problem, selection, queries.q, block};
  Clauses local = clauses.select(selection, block);
  addClauseTerms(step, queries, local);
  if (wanted.empty())
    return {};

  Value sums[kOut];
  SmallVector<Type> types;
  const Value *keySum = block.sums.begin();
  for (size_t gradient : wanted) {
    if (gradient == kQuery)
      sums[gradient] = queries.sum.front();
    else
      sums[gradient] =
          block.sums.empty() ? createTerms(gradient, block.sets) : *keySum++;
    types.push_back(sums[gradient].getType());
  }
  local = local.without(Clause::DLse);
  auto terms = step.create<LocalSdpaTermsOp>(
      types, queries.statistics, queries.dout, local.getValues(), sums[kQuery],
      sums[kKey], sums[kValue], problem.groupSize, APFloat(problem.scale),
      step.getMask(), op.getDeterministic(), local.getNames(),
      /*accumulate=*/!block.sums.empty(), isTiled);
  for (Expr &sum : queries.sum)
    sum = {problem.builder, terms->getResult(0)};
  return terms->getResults().drop_front(queries.sum.size());
}

void GradientSums::addAll() {
  if (wanted.empty() && clauseSums.empty())
    return;
  LocalBuilder &builder = problem.builder;
  Value out = operands[kOut].value, lse = operands[kLse].value,
        dout = operands[kOutGradient].value;
  Value statistics = wanted.empty() ? nullptr : prepare();
  Selection::forEach(
      problem, {&querySum, &keySums, &clauseSums},
      [&](const Selection &selection) {
        auto takeIf = [&](bool isNeeded, Value tensor) {
          return isNeeded ? selection.takeQueries(tensor) : nullptr;
        };
        Queries queries{selection.takeQueries(operands[kQuery].value),
                        selection.takeQueries(dout),
                        takeIf(!wanted.empty(), statistics),
                        takeIf(!clauseSums.empty(), out),
                        takeIf(!clauseSums.empty(), lse),
                        /*sum=*/{}};
        for (Value sum : querySum)
          queries.sum.emplace_back(builder, selection.takeQueries(sum));
        auto visitBlock = [&](const KeyBlock &block) {
          return visit(selection, queries, block);
        };
        Ring(problem, selection)
            .run({&queries.sum, &clauseSums}, keySums, visitBlock);
        problem.update(querySum, llvm::to_vector_of<Value>(queries.sum),
                       selection.queries, problem.queries, /*add=*/false);
      });
}

Value GradientSums::get(size_t gradient, Type element) {
  RowSets sets = getSets(gradient);
  if (gradient == kValue)
    return problem.take(Value(keySums.back()), sets, sets, element).front();
  Value empty =
      problem.createRows(operands[gradient].value, sets, sets, element);
  return FinishGradientOp::create(
             problem.builder, empty.getType(),
             (gradient == kQuery ? querySum : keySums).front(), empty,
             APFloat(problem.scale), isTiled && gradient == kQuery,
             clauses.getAll().get(Clause::Scale))
      ->getResult(0);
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
      problem.update(total, terms.getResults(), selection.queries,
                     problem.queries, /*add=*/true);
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
  for (auto [each, result] :
       llvm::zip_equal(getDifferentiated(op), op.getClauseGradients()))
    needsWeights |=
        !result.use_empty() && (variant.has(Clause::Sinks) ||
                                !needsNoKeys(each.clause, result.getType()));
  if (variant.needsWeightSums() && needsWeights)
    clauses.addWeightSums(sumWeights(problem, clauses, operands));
  GradientSums sums(problem, op, operands, clauses, wanted);

  SmallVector<Shard *> summed;
  for (auto [index, each] : llvm::enumerate(getDifferentiated(op))) {
    Shard &result = results[kOut + index];
    if (!partitioner.isWanted(first + kOut + index))
      continue;
    if (needsNoKeys(each.clause, result.wholeType)) {
      result.value = createRowGradient(
          problem.builder, operands[kOut].value, operands[kLse].value,
          operands[kOutGradient].value, clauses.getAll(),
          problem.builder.createEmpty(result).value);
    } else {
      summed.push_back(&result);
      sums.include(each, result);
    }
  }

  sums.addAll();
  for (auto [index, result] : llvm::enumerate(summed))
    result->value = sums.getClauseGradient(index);
  for (auto [gradient, result] : llvm::enumerate(results)) {
    if (llvm::is_contained(wanted, gradient))
      result.value = sums.get(gradient, result.wholeType.getElementType());
    if (result.value)
      result = partitioner.storeResult(first + gradient, result);
  }
  return results;
}
