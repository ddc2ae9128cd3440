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
    Value queries = selection.takeQueries(q);
    SmallVector<Expr> partial{
        {problem.builder, selection.takeQueries(all.front())}};
    auto visit = [&](const KeyBlock &block) {
      Value before = partial.front();
      Step step{problem, selection, queries, block};
      Clauses selected = clauses.select(selection, block);
      auto op = step.create<LocalSdpaPartialOp>(
          before.getType(), before, problem.groupSize, APFloat(problem.scale),
          step.getMask(), std::exchange(accumulates, true),
          selected.getValues(), selected.getNames());
      partial = {{problem.builder, op->getResult(0)}};
      return SmallVector<Value>();
    };
    SmallVector<Expr> noSums;
    Ring(problem, selection).run({&partial}, noSums, visit);
    all = {{problem.builder,
            problem.put(partial.front(), selection.queries, all.front(),
                        problem.queries, /*add=*/false)}};
  });
  return all.front();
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
  partial.value =
      computePartial(problem, clauses, operands[kQuery].value, partial.value);

  Placements merging = getMergePlacements(problem, working, stored.placements);
  partial = builder.reshard(
      partial, getPartialLayout(problem, stored, whole, merging).placements,
      ExchangeKind::AllToAll);
  auto createResult = [&](size_t tensor) {
    Shard layout = partitioner.getStored(tensor);
    layout.placements.assign(
        ArrayRef(merging).take_front(layout.placements.size()));
    return builder.createEmpty(layout);
  };
  Shard out = createResult(outTensor), lse = createResult(lseTensor);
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
  return {partitioner.reshardResult(outTensor, out),
          partitioner.reshardResult(lseTensor, lse)};
}
