//===- StepwiseForward.cpp - Partial softmaxes and their merge ------------===//

#include "Stepwise.h"

#include "attn/Analysis/Scalar/Softmax.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

/// `out`, `lse`, and the largest scores if the op gives them.
using Results = SmallVector<Shard, 3>;

/// Stacks the partial softmaxes of the ranks along the axes of `split_kv`.
static Shard getPartialLayout(const LocalProblem &problem, const Shard &out,
                              SplitAttr stack, const Placements &placements) {
  int64_t parts = problem.mesh.countParts(problem.splits.mergeAxes);
  SmallVector<int64_t> shape{parts};
  llvm::append_range(shape, out.wholeType.getShape());
  shape.back() = getPartialColumns(shape.back());
  Shard partial{/*value=*/nullptr,
                RankedTensorType::get(
                    shape, getScoreType(out.wholeType.getElementType())),
                {problem.builder.getConstant(parts)},
                {Placement{stack}}};
  partial.extents.append(out.extents);
  partial.extents.back() = problem.builder.getConstant(shape.back());
  partial.placements.append(placements);
  return partial;
}

namespace {
/// The steps of one selection, which let `partial` meet their keys.
struct Steps {
  SmallVector<Value> operator()(const KeyBlock &block);

  const LocalProblem &problem;
  const LocalClauses &clauses;
  const Selection &selection;
  Value q;
  SmallVector<Expr> partial;
  /// Whether `partial` holds anything yet.
  bool accumulates;
};
} // namespace

SmallVector<Value> Steps::operator()(const KeyBlock &block) {
  Value before = partial.front();
  Step step{problem, selection, q, block};
  Clauses selected = clauses.select(selection, block);
  auto op = step.create<LocalSdpaPartialOp>(
      before.getType(), before, problem.groupSize, APFloat(problem.scale),
      step.getMask(), std::exchange(accumulates, true), selected.getValues(),
      selected.getNames(), problem.isDeterministic);
  partial = {{problem.builder, op->getResult(0)}};
  return {};
}

/// Lets `destination` meet all keys that the rank's ring holds.
static Value computePartial(const LocalProblem &problem,
                            const LocalClauses &clauses, Value q,
                            Value destination) {
  // A first step with all queries stores, and the others accumulate.
  bool accumulates = !problem.startsWithEverything();
  SmallVector<Expr> all{{problem.builder, accumulates
                                              ? problem.clear(destination)
                                              : destination}};
  Selection::forEach(problem, {&all}, [&](const Selection &selection) {
    Steps steps{problem,
                clauses,
                selection,
                selection.takeQueries(q),
                {{problem.builder, selection.takeQueries(all.front())}},
                std::exchange(accumulates, true)};
    SmallVector<Expr> noSums;
    Ring(problem, selection).run({&steps.partial}, noSums, steps);
    problem.update(all, Value(steps.partial.front()), selection.queries,
                   problem.queries, /*add=*/false);
  });
  return all.front();
}

/// Whether the last step of a ring has met all keys.
static bool endsWithRing(const LocalProblem &problem) {
  return problem.splits.mergeAxes.empty() && problem.hasOnlyEverything() &&
         (!problem.mask || problem.mask.getBranches().size() <= 1) &&
         problem.mesh.countParts(problem.getRingAxes()) > 1 &&
         !Ring::crossesNodes(problem);
}

/// Runs such a ring. Its last step writes the results, which saves storing the
/// partial softmax and reading it once more.
static void finishInRing(const LocalProblem &problem,
                         const LocalClauses &clauses, Value q, Value empty,
                         Shard &out, Shard &lse) {
  LocalBuilder &builder = problem.builder;
  Selection::forEach(problem, {}, [&](const Selection &selection) {
    Steps steps{problem,
                clauses,
                selection,
                q,
                {{builder, empty}},
                /*accumulates=*/false};
    KeyBlock last =
        Ring(problem, selection).runUntilLast({&steps.partial}, steps);
    Step step{problem, selection, q, last};
    Clauses selected = clauses.select(selection, last, /*finishes=*/true);
    out = builder.createEmpty(out);
    lse = builder.createEmpty(lse);
    auto op = step.create<LocalSdpaFinishOp>(
        {out.value.getType(), lse.value.getType()},
        Value(steps.partial.front()), out.value, lse.value, problem.groupSize,
        APFloat(problem.scale), step.getMask(), selected.getValues(),
        selected.getNames(), problem.isDeterministic);
    out.value = op->getResult(0);
    lse.value = op->getResult(1);
  });
}

namespace {
/// Turns the partial softmaxes of the ranks along the axes of `split_kv` into
/// `out` and `lse`.
class Merger {
public:
  Merger(const LocalProblem &problem, SdpaOp op, OpPartitioner &partitioner)
      : problem(problem), builder(problem.builder), op(op),
        partitioner(partitioner), outTensor(partitioner.countOperands()) {}

  /// Has no value. `placements` are those of `out`.
  Results getLayouts(const Placements &placements) const;
  /// A rank merges only the rows that it stores, as far as the axes of
  /// `split_kv` decide that.
  Results run(const Shard &partial);

private:
  /// Each rank fills `results`, which hold what it merges.
  void merge(const Shard &partial, MutableArrayRef<Shard> results);
  Expr isSmall(const Shard &partial) const;

  const LocalProblem &problem;
  LocalBuilder &builder;
  SdpaOp op;
  OpPartitioner &partitioner;
  size_t outTensor;
};
} // namespace

Results Merger::getLayouts(const Placements &placements) const {
  Results layouts;
  for (size_t result : llvm::seq<size_t>(op->getNumResults()))
    layouts.push_back(partitioner.getStored(outTensor + result));
  for (Shard &layout : layouts)
    layout.placements.assign(
        ArrayRef(placements).take_front(layout.placements.size()));
  return layouts;
}

/// Fills `destination` with the largest of the references in `stack`.
static Value findMaxima(LocalBuilder &builder, Value stack, double factor,
                        Value destination) {
  constexpr double kNone = -std::numeric_limits<double>::infinity();
  constexpr int64_t kLayer = kFeatureDim;
  static_assert(kReferenceColumn == 0);
  return createGeneric(
      builder,
      {{stack, {kLayer, kBatchDim, kHeadDim, kRowDim, Indexed::kFirst}}},
      inOrder(createFilled(builder, destination, kNone)),
      [&](ArrayRef<Expr> x) {
        SmallVector<Value> indices;
        for (int64_t loop :
             std::array<int64_t, 4>{kLayer, kBatchDim, kHeadDim, kRowDim})
          indices.push_back(linalg::IndexOp::create(builder, loop));
        indices.push_back(arith::ConstantIndexOp::create(builder, kSumColumn));
        Expr sum(builder, tensor::ExtractOp::create(builder, stack, indices));
        Expr top = select(equal(sum, 0), sum.like(kNone),
                          x[0] * (keepsOrder(factor) ? factor : 1));
        return top.apply<arith::MaximumFOp>(Value(x[1]));
      });
}

void Merger::merge(const Shard &partial, MutableArrayRef<Shard> results) {
  Shard &out = results[0], &lse = results[1];
  SplitAttr whole = SplitAttr::getWhole(op.getContext());
  Value stack =
      builder
          .reshard(
              partial,
              getPartialLayout(problem, out, whole, out.placements).placements,
              ExchangeKind::AllToAll)
          .value;
  Variant variant(op);
  Value sinks;
  if (variant.has(Clause::Sinks)) {
    size_t tensor =
        llvm::find(op->getOperands(), variant.clauses.get(Clause::Sinks))
            .getIndex();
    sinks =
        builder.reshard(partitioner.getStored(tensor), out.placements[kHeadDim])
            .value;
  }
  double factor = variant.getScoreFactor(problem.scale);
  auto merged = MergeOp::create(
      builder, TypeRange{out.value.getType(), lse.value.getType()}, stack,
      out.value, lse.value, APFloat(factor), sinks);
  out.value = merged->getResult(0);
  lse.value = merged->getResult(1);
  if (variant.findsMaxima)
    results[2].value = findMaxima(builder, stack, factor, results[2].value);
}

/// Whether gathering all partial softmaxes takes no longer than a second
/// exchange would.
Expr Merger::isSmall(const Shard &partial) const {
  constexpr int64_t kSmallGroup = 4, kSmallBytes = 8 << 20;
  Expr queries(builder, problem.queryLength);
  int64_t members = problem.mesh.countParts(problem.splits.mergeAxes);
  if (members <= kSmallGroup)
    return equal(queries.like(0), 0);
  // All ranks must agree, so this counts with global extents.
  auto getShare = [&](size_t dim) {
    return divideUp(
        Expr(builder, partial.extents[dim + 1]),
        problem.mesh.countParts(partial.placements[dim + 1].split.getAxes()));
  };
  int64_t rowBytes = partial.wholeType.getShape().back() *
                     getByteWidth(partial.wholeType.getElementType());
  return getShare(kBatchDim) * getShare(kHeadDim) * getShare(kRowDim) <=
         kSmallBytes / rowBytes / (members - 1);
}

Results Merger::run(const Shard &partial) {
  const Axes &axes = problem.splits.mergeAxes;
  Placements working = partitioner.getNeededPlacements(outTensor),
             stored = partitioner.getStored(outTensor).placements;
  stored[kFeatureDim] = working[kFeatureDim];
  auto createResults = [&](const Placements &placements) {
    Results results = getLayouts(placements);
    for (Shard &result : results)
      result = builder.createEmpty(result);
    return results;
  };
  bool storesParts = llvm::any_of(stored, [&](Placement placement) {
    return keepAxes(problem.mesh, placement.split, axes).isSplit();
  });
  Results results = createResults(storesParts ? stored : working);
  if (storesParts) {
    merge(partial, results);
    return results;
  }

  // Where all store the same, each merges it all if that is little, as in a
  // step of decoding. Otherwise they share out the heads, and gather those.
  SmallVector<Expr> values;
  for (const Shard &result : results)
    values.emplace_back(builder, result.value);
  auto fill = [&](bool sharesHeads) {
    LocalBuilder::Scope scope(builder, builder.getInsertionBlock());
    for (auto [result, value] : llvm::zip_equal(results, values))
      result.value = value;
    Placements shared = working;
    shared[kHeadDim].split = addAxes(shared[kHeadDim].split, axes);
    Results own = sharesHeads ? createResults(shared) : results;
    merge(partial, own);
    for (auto [value, part, result] : llvm::zip_equal(values, own, results))
      value = {builder,
               sharesHeads ? builder.reshardInto(part, result) : part.value};
  };
  Expr small = isSmall(partial);
  if (std::optional<int64_t> known = getConstantIntValue(Value(small))) {
    fill(/*sharesHeads=*/*known == 0);
  } else {
    // Two loops, of which one runs once, fill the caller's buffers in turn. The
    // arms of a branch would each get their own.
    Expr zero(builder, builder.getConstant(0)), one = zero.like(1);
    Expr middle = select(small, one, zero);
    loop(zero, middle, {&values}, [&](Expr) { fill(/*sharesHeads=*/false); });
    loop(middle, one, {&values}, [&](Expr) { fill(/*sharesHeads=*/true); });
  }
  for (auto [result, value] : llvm::zip_equal(results, values))
    result.value = value;
  return results;
}

SmallVector<Shard> attn::buildStepwise(const LocalProblem &problem, SdpaOp op,
                                       OpPartitioner &partitioner,
                                       ArrayRef<Shard> operands) {
  size_t outTensor = operands.size();
  LocalClauses clauses(problem, Variant(op), operands);
  Placements working = partitioner.getNeededPlacements(outTensor);
  SplitAttr stack =
      addAxes(SplitAttr::getWhole(op.getContext()), problem.splits.mergeAxes);
  Shard partial = problem.builder.createEmpty(getPartialLayout(
      problem, partitioner.getStored(outTensor), stack, working));
  Merger merger(problem, op, partitioner);
  Results results;
  Value q = operands[kQuery].value;
  if (endsWithRing(problem) && !op.getMaxima()) {
    results = merger.getLayouts(working);
    finishInRing(problem, clauses, q, partial.value, results[0], results[1]);
  } else {
    partial.value = computePartial(problem, clauses, q, partial.value);
    results = merger.run(partial);
  }
  SmallVector<Shard> stored;
  for (auto [index, result] : llvm::enumerate(results))
    stored.push_back(partitioner.reshardResult(outTensor + index, result));
  return stored;
}
