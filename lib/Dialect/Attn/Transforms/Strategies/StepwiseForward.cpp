//===- StepwiseForward.cpp - Partial softmaxes and their merge ------------===//

#include "Stepwise.h"

using namespace mlir;
using namespace mlir::attn;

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
      selected.getNames());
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
         problem.mesh.countParts(problem.getRingAxes()) > 1;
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
        selected.getNames());
    out.value = op->getResult(0);
    lse.value = op->getResult(1);
  });
}

/// A rank merges only the rows that it stores, as far as the axes of `split_kv`
/// decide that.
static Placements getMergePlacements(const LocalProblem &problem,
                                     Placements working, Placements stored) {
  const Axes &axes = problem.splits.mergeAxes;
  stored[kFeatureDim] = working[kFeatureDim];
  if (llvm::any_of(stored, [&](Placement placement) {
        return keepAxes(problem.mesh, placement.split, axes).isSplit();
      }))
    return stored;
  // Where all store the same, only a small group has each member merge it all.
  // A larger one shares out the heads, which takes a second collective.
  constexpr int64_t kSmallGroup = 4;
  if (problem.mesh.countParts(axes) > kSmallGroup)
    working[kHeadDim].split = addAxes(working[kHeadDim].split, axes);
  return working;
}

SmallVector<Shard> attn::buildStepwise(const LocalProblem &problem, SdpaOp op,
                                       OpPartitioner &partitioner,
                                       ArrayRef<Shard> operands) {
  LocalBuilder &builder = problem.builder;
  size_t outTensor = operands.size(), lseTensor = outTensor + 1;
  Variant variant(op);
  LocalClauses clauses(problem, variant, operands);
  const Shard &stored = partitioner.getStored(outTensor);
  Placements working = partitioner.getNeededPlacements(outTensor);
  SplitAttr whole = SplitAttr::getWhole(op.getContext());
  Shard partial = builder.createEmpty(getPartialLayout(
      problem, stored, addAxes(whole, problem.splits.mergeAxes), working));
  Placements merging = getMergePlacements(problem, working, stored.placements);
  auto getLayout = [&](size_t tensor) {
    Shard layout = partitioner.getStored(tensor);
    layout.placements.assign(
        ArrayRef(merging).take_front(layout.placements.size()));
    return layout;
  };
  Shard out = getLayout(outTensor), lse = getLayout(lseTensor);
  auto reshardResults = [&]() -> SmallVector<Shard> {
    return {partitioner.reshardResult(outTensor, out),
            partitioner.reshardResult(lseTensor, lse)};
  };
  Value q = operands[kQuery].value;
  if (endsWithRing(problem)) {
    finishInRing(problem, clauses, q, partial.value, out, lse);
    return reshardResults();
  }

  partial.value = computePartial(problem, clauses, q, partial.value);
  partial = builder.reshard(
      partial, getPartialLayout(problem, stored, whole, merging).placements,
      ExchangeKind::AllToAll);
  out = builder.createEmpty(out);
  lse = builder.createEmpty(lse);
  Value sinks;
  if (variant.has(Clause::Sinks)) {
    size_t tensor =
        llvm::find(op->getOperands(), variant.clauses.get(Clause::Sinks))
            .getIndex();
    sinks =
        builder.reshard(partitioner.getStored(tensor), merging[kHeadDim]).value;
  }
  auto merge = MergeOp::create(
      builder, TypeRange{out.value.getType(), lse.value.getType()},
      partial.value, out.value, lse.value,
      APFloat(variant.getScoreFactor(problem.scale)), sinks);
  out.value = merge->getResult(0);
  lse.value = merge->getResult(1);
  return reshardResults();
}
