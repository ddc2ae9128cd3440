//===- AttentionPartitioner.cpp - Attention under a strategy --------------===//
//
// Where a rank meets all its keys at once, the op's own local form does. Rings,
// `split_kv` and dilated branches meet them in several steps, whose results are
// partial softmaxes going forward and terms of sums going backward.
//
//===----------------------------------------------------------------------===//

#include "AttentionPartitioner.h"

#include "Ring.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
enum AttentionTensor : unsigned { Q, K, V, Out, Lse, DOut, DLse };

template <typename AttentionOp>
class StepwiseAttention {
public:
  StepwiseAttention(LocalBuilder &builder, const Mesh &mesh, AttentionOp op,
                    OpPartitioner &partitioner, const AttentionSplits &splits)
      : builder(builder), op(op), partitioner(partitioner),
        operands(fetchOperands()), problem(describe(mesh, splits)) {}

  SmallVector<Shard> build();

private:
  SmallVector<Shard> fetchOperands() {
    return llvm::map_to_vector(
        llvm::seq<size_t>(op->getNumOperands()),
        [&](size_t tensor) { return partitioner.fetchOperand(tensor); });
  }

  LocalProblem describe(const Mesh &mesh, const AttentionSplits &splits) {
    SmallVector<Value, 4> queries = builder.getPositions(operands[Q]);
    SmallVector<Value, 4> keys = builder.getPositions(operands[K]);
    return {builder,
            mesh,
            splits,
            op.getMaskAttr(),
            operands[Q].wholeType.getDimSize(kHeadDim),
            getGroupSize(op),
            queries[kBatchDim],
            operands[Q].extents[kRowDim],
            operands[K].extents[kRowDim],
            {queries[kHeadDim], queries[kRowDim]},
            {keys[kHeadDim], keys[kRowDim]},
            operands[K].value,
            operands[V].value};
  }

  /// `tensors` are the local op's operands after V.
  template <typename LocalOp, typename... Tensors>
  LocalOp createLocal(TypeRange results, const Selection &selection, Value q,
                      const KeyBlock &block, Tensors... tensors) {
    return LocalOp::create(
        builder, results, problem.batches, selection.queries.heads,
        selection.queries.rows, block.sets.heads, block.sets.rows,
        problem.queryLength, problem.keyLength, q, block.k, block.v, tensors...,
        problem.groupSize, APFloat(getScaleOrDefault(op)),
        problem.mask ? selection.mask : nullptr);
  }

  Value takeQueries(Value tensor, const Selection &selection) {
    return problem.take(tensor, selection.queries, problem.queries);
  }

  /// \name Forward
  /// @{
  Shard getPartialLayout(Placement stack, const Placements &placements);
  Placements getMergePlacements() const;
  /// @}

  LocalBuilder &builder;
  AttentionOp op;
  OpPartitioner &partitioner;
  SmallVector<Shard> operands;
  LocalProblem problem;
};
} // namespace

/// Stacks the partial softmaxes of the ranks along the axes of `split_kv`.
template <>
Shard StepwiseAttention<SdpaOp>::getPartialLayout(
    Placement stack, const Placements &placements) {
  Shard partial = partitioner.getStored(Out);
  int64_t parts = problem.mesh.countParts(problem.splits.mergeAxes);
  SmallVector<int64_t> shape{parts};
  llvm::append_range(shape, partial.wholeType.getShape());
  shape.back() = getPartialColumns(shape.back());
  partial.wholeType = RankedTensorType::get(
      shape, getScoreType(partial.wholeType.getElementType()));
  partial.extents.insert(partial.extents.begin(), builder.getConstant(parts));
  partial.extents.back() = builder.getConstant(shape.back());
  partial.placements = placements;
  partial.placements.insert(partial.placements.begin(), stack);
  return partial;
}

/// A rank merges only the rows that it stores, as far as the axes of `split_kv`
/// decide that.
template <>
Placements StepwiseAttention<SdpaOp>::getMergePlacements() const {
  Placements placements = partitioner.getNeededPlacements(Out);
  Placements stored = partitioner.getStored(Out).placements;
  stored[kFeatureDim] = placements[kFeatureDim];
  bool isDivided = llvm::any_of(stored, [&](Placement placement) {
    return keepAxes(problem.mesh, placement.split, problem.splits.mergeAxes)
        .isSplit();
  });
  if (isDivided)
    return stored;
  // Where all store the same, only a small group has each member merge it all.
  // A larger one shares out the heads, which takes a second collective.
  constexpr int64_t kSmallGroup = 4;
  SplitAttr &heads = placements[kHeadDim].split;
  if (problem.mesh.countParts(problem.splits.mergeAxes) > kSmallGroup)
    heads = addAxes(heads, problem.splits.mergeAxes);
  return placements;
}

template <>
SmallVector<Shard> StepwiseAttention<SdpaOp>::build() {
  MLIRContext *context = builder.getContext();
  Placement stack{SplitAttr::get(context, problem.splits.mergeAxes,
                                 Layout::Contiguous, /*block=*/1, {})};
  Shard partial = builder.createEmpty(
      getPartialLayout(stack, partitioner.getNeededPlacements(Out)));
  bool accumulates = !problem.splits.ringAxes.empty() ||
                     (problem.mask && problem.mask.isDilated());
  SmallVector<Expr> all{
      {builder, accumulates ? problem.clear(partial.value) : partial.value}};

  Selection::forEach(problem, {&all}, [&](const Selection &selection) {
    Value q = takeQueries(operands[Q].value, selection);
    SmallVector<Expr> selected{{builder, takeQueries(all.front(), selection)}},
        noSums;
    Ring(problem, selection)
        .run({&selected}, noSums, [&](const KeyBlock &block) {
          Value before = selected.front();
          auto local = createLocal<LocalSdpaPartialOp>(
              before.getType(), selection, q, block, before);
          local.setAccumulate(accumulates);
          selected = {{builder, local->getResult(0)}};
          return SmallVector<Value>();
        });
    all = {{builder, problem.put(selected.front(), selection.queries,
                                 all.front(), problem.queries, /*add=*/false)}};
  });

  partial.value = all.front();
  Placements placements = getMergePlacements();
  partial = builder.reshard(
      partial,
      getPartialLayout({SplitAttr::getWhole(context)}, placements).placements,
      ExchangeKind::AllToAll);
  SmallVector<Shard> results;
  for (size_t tensor : {Out, Lse}) {
    Shard layout = partitioner.getStored(tensor);
    layout.placements.assign(
        ArrayRef(placements).take_front(layout.placements.size()));
    results.push_back(builder.createEmpty(layout));
  }
  Value out = results[0].value, lse = results[1].value;
  auto merge =
      MergeOp::create(builder, TypeRange{out.getType(), lse.getType()},
                      partial.value, out, lse, APFloat(getScaleOrDefault(op)));
  for (auto [index, result] : llvm::enumerate(results)) {
    result.value = merge->getResult(index);
    result = partitioner.reshardResult(Out + index, result);
  }
  return results;
}

template <>
SmallVector<Shard> StepwiseAttention<SdpaBackwardOp>::build() {
  size_t first = op->getNumOperands();
  Type wide = getScoreType(operands[Q].wholeType.getElementType());
  auto isWanted = [&](size_t tensor) {
    return partitioner.isWanted(first + tensor);
  };
  auto getSets = [&](size_t tensor) {
    return tensor == Q ? problem.queries : problem.keys;
  };

  // Without dilation, the terms of the rank's own block start each sum.
  SmallVector<Expr> querySum, keySums;
  for (size_t tensor :
       llvm::make_filter_range(llvm::seq<size_t>(Out), isWanted)) {
    Value sum;
    if (problem.mask && problem.mask.isDilated())
      sum = problem.clear(problem.createRows(
          operands[tensor].value, getSets(tensor), getSets(tensor), wide));
    (tensor == Q ? querySum : keySums).emplace_back(builder, sum);
  }

  Selection::forEach(
      problem, {&querySum, &keySums}, [&](const Selection &selection) {
        Value selected[DLse + 1];
        for (auto [tensor, operand] : llvm::enumerate(operands))
          if (tensor != K && tensor != V)
            selected[tensor] = takeQueries(operand.value, selection);
        Ring(problem, selection)
            .run({&querySum}, keySums, [&](const KeyBlock &block) {
              Value terms[Out];
              SmallVector<Type> types;
              for (size_t tensor :
                   llvm::make_filter_range(llvm::seq<size_t>(Out), isWanted)) {
                terms[tensor] = problem.createRows(
                    operands[tensor].value,
                    tensor == Q ? selection.queries : block.sets,
                    getSets(tensor), wide);
                types.push_back(terms[tensor].getType());
              }
              auto local = createLocal<LocalSdpaBackwardOp>(
                  types, selection, selected[Q], block, selected[Out],
                  selected[Lse], selected[DOut], selected[DLse], terms[Q],
                  terms[K], terms[V]);
              local.setDeterministic(op.getDeterministic());
              for (Expr &sum : querySum)
                problem.accumulate(sum, local->getResult(0), selection.queries,
                                   problem.queries);
              return SmallVector<Value>(
                  local->getResults().drop_front(querySum.size()));
            });
      });

  auto sums = llvm::concat<Expr>(querySum, keySums);
  auto next = sums.begin();
  SmallVector<Shard> results;
  for (size_t tensor : {Q, K, V}) {
    Shard &result =
        results.emplace_back(partitioner.getResultLayout(first + tensor));
    if (!isWanted(tensor))
      continue;
    result.value = problem.take(*next++, getSets(tensor), getSets(tensor),
                                result.wholeType.getElementType());
    result = partitioner.storeResult(first + tensor, result);
  }
  return results;
}

template <typename AttentionOp>
static FailureOr<SmallVector<Shard>>
partition(LocalBuilder &builder, const Mesh &mesh, AttentionOp op,
          OpPartitioner &partitioner, const AttentionSplits &splits) {
  splits.imposeOn(partitioner);
  ArrayRef<Branch> branches =
      op.getMask() ? op.getMask()->getBranches() : ArrayRef<Branch>();
  Value queryLength = partitioner.getStored(Q).extents[kRowDim];
  Value keyLength = partitioner.getStored(K).extents[kRowDim];
  if (!branches.empty() && queryLength != keyLength)
    CheckOp::create(builder, "the key length under a dilated mask", keyLength,
                    queryLength, queryLength);

  // The gradients of `split_kv` are ordinary sums across ranks.
  bool merges = isa<SdpaOp>(op) && !splits.mergeAxes.empty();
  bool selects =
      branches.size() > 1 || (!branches.empty() && branches.front().rate > 1);
  if (!merges && !selects && splits.ringAxes.empty())
    return partitioner.build();
  return StepwiseAttention<AttentionOp>(builder, mesh, op, partitioner, splits)
      .build();
}

FailureOr<SmallVector<Shard>>
attn::partitionAttention(LocalBuilder &builder, const Mesh &mesh, Operation *op,
                         OpPartitioner &partitioner,
                         const AttentionSplits &splits) {
  if (auto forward = dyn_cast<SdpaOp>(op))
    return partition(builder, mesh, forward, partitioner, splits);
  return partition(builder, mesh, cast<SdpaBackwardOp>(op), partitioner,
                   splits);
}
