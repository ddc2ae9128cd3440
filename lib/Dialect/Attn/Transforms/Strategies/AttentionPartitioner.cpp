//===- AttentionPartitioner.cpp - Attention under a strategy --------------===//

#include "AttentionPartitioner.h"

#include "Stepwise.h"

using namespace mlir;
using namespace mlir::attn;

static LocalProblem describe(LocalBuilder &builder, const Mesh &mesh,
                             WholeAttentionOpInterface op,
                             const AttentionSplits &splits,
                             ArrayRef<Shard> operands) {
  const Shard &q = operands[kQuery], &k = operands[kKey];
  SmallVector<Value, 4> queries = builder.getPositions(q),
                        keys = builder.getPositions(k);
  return {.builder = builder,
          .mesh = mesh,
          .splits = splits,
          .mask = op.getMaskAttr(),
          .clauses = op.getClauses(),
          .isDeterministic = op.getDeterministic(),
          .scale = op.getScaleOrDefault(),
          .headCount = q.wholeType.getDimSize(kHeadDim),
          .groupSize = op.getGroupSize(),
          .batches = queries[kBatchDim],
          .queryLength = q.extents[kRowDim],
          .keyLength = k.extents[kRowDim],
          .queries = {queries[kHeadDim], queries[kRowDim]},
          .keys = {keys[kHeadDim], keys[kRowDim]},
          .k = k.value,
          .v = operands[kValue].value};
}

/// Makes each rank's keys those that its queries see.
static void narrowKeys(LocalBuilder &builder, WholeAttentionOpInterface op,
                       OpPartitioner &partitioner,
                       const AttentionSplits &splits) {
  Clauses clauses = op.getClauses();
  MaskAttr mask = getReach(op.getMaskAttr(), clauses);
  partitioner.computePositions(
      kKey, kRowDim,
      [&builder, &splits, mask, q = partitioner.getStored(kQuery).extents,
       keyLength = partitioner.getStored(kKey).extents[kRowDim],
       hasDocuments = clauses.get(Clause::Documents) != nullptr](Value rank) {
        Value queries =
            builder.createPositions({splits.queries}, q[kRowDim], rank);
        Value batches =
            builder.createPositions({splits.batches}, q[kBatchDim], rank);
        return ReachOp::create(builder, queries, batches, q[kRowDim], keyLength,
                               mask, hasDocuments);
      });
}

/// Checks the extents that are sums or products of others, and so have no
/// factor.
static void checkSequenceExtents(LocalBuilder &builder,
                                 WholeAttentionOpInterface op,
                                 const OpPartitioner &partitioner) {
  Clauses clauses = op.getClauses();
  size_t first = op->getNumOperands() - clauses.getKinds().size();
  auto getExtents = [&](Clause clause) {
    return ArrayRef(
        partitioner
            .getStored(first + (llvm::find(clauses.getKinds(), clause) -
                                clauses.getKinds().begin()))
            .extents);
  };
  auto expect = [&](const Twine &subject, Value actual, Value expected) {
    CheckOp::create(builder, subject.str(), actual, expected, expected);
  };
  if (clauses.get(Clause::QueryOffsets)) {
    Expr offsets(builder, getExtents(Clause::QueryOffsets).front());
    CheckOp::create(builder, "the number of query offsets", offsets,
                    offsets.like(1), offsets.like(INT32_MAX - 2));
    expect("the batch size under offsets",
           partitioner.getStored(kQuery).extents[kBatchDim], offsets.like(1));
    for (auto [clause, value] :
         llvm::zip_equal(clauses.getKinds(), clauses.getValues())) {
      if (clause == Clause::KeyOffsets)
        expect("the number of key offsets", getExtents(clause).front(),
               offsets);
      else if (clauses.getPairDim(clause, value.getType(), 0) == kSequence)
        expect("the number of sequences in " + getName(clause),
               getExtents(clause).front(), offsets - 1);
    }
  }
  if (std::optional<KeyBlocks> blocks = Variant(op).keyBlocks)
    expect(
        "the number of lists in key_blocks",
        getExtents(Clause::KeyBlocks)[kRowDim],
        divideUp(Expr(builder, partitioner.getStored(kQuery).extents[kRowDim]),
                 blocks->queries));
  for (Clause clause : {Clause::Bias, Clause::Allow})
    if (clauses.get(Clause::Pages) && clauses.get(clause) &&
        getPairDim(clause, clauses.get(clause).getType(), kPairKey))
      expect("the key length of " + getName(clause), getExtents(clause).back(),
             Expr(builder, getExtents(Clause::Pages).back()) *
                 Expr(builder, partitioner.getStored(kKey).extents[kRowDim]));
}

FailureOr<SmallVector<Shard>> attn::partitionAttention(
    LocalBuilder &builder, const Mesh &mesh, WholeAttentionOpInterface op,
    OpPartitioner &partitioner, const AttentionSplits &splits) {
  splits.imposeOn(partitioner);
  checkSequenceExtents(builder, op, partitioner);
  MaskAttr mask = op.getMaskAttr();
  Value queryLength = partitioner.getStored(kQuery).extents[kRowDim];
  Value keyLength = partitioner.getStored(kKey).extents[kRowDim];
  bool isDilated = mask && mask.isDilated();
  if ((isDilated || op.getClauses().get(Clause::Documents)) &&
      queryLength != keyLength)
    CheckOp::create(builder,
                    isDilated ? "the key length under a dilated mask"
                              : "the key length under documents",
                    keyLength, queryLength, queryLength);
  if (splits.fetchesKeys) {
    narrowKeys(builder, op, partitioner, splits);
    return partitioner.build();
  }

  // Where a rank meets all its keys at once, the op's own local form does. The
  // gradients of `split_kv` are ordinary sums across ranks, unless they depend
  // on sums of weights. The largest scores are in the partial softmaxes.
  bool merges = !splits.mergeAxes.empty() &&
                (isa<SdpaOp>(*op) || Variant(op).needsWeightSums());
  if (!merges && !Variant(op).findsMaxima && !selectsRows(mask) &&
      splits.ringAxes.empty())
    return partitioner.build();
  auto operands = llvm::map_to_vector(
      llvm::seq<size_t>(op->getNumOperands()),
      [&](size_t tensor) { return partitioner.fetchOperand(tensor); });
  LocalProblem problem = describe(builder, mesh, op, splits, operands);
  if (auto forward = dyn_cast<SdpaOp>(*op))
    return buildStepwise(problem, forward, partitioner, operands);
  return buildStepwise(problem, cast<SdpaBackwardOp>(*op), partitioner,
                       operands);
}
