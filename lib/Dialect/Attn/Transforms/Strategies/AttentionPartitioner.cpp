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
          .hasKeyLengths = op.getClauses().get(Clause::KeyLengths) != nullptr,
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
  MaskAttr mask = op.getMaskAttr();
  if (mask && clauses.get(Clause::KeyLengths))
    mask = mask.forAnyKeyLength();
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

FailureOr<SmallVector<Shard>> attn::partitionAttention(
    LocalBuilder &builder, const Mesh &mesh, WholeAttentionOpInterface op,
    OpPartitioner &partitioner, const AttentionSplits &splits) {
  splits.imposeOn(partitioner);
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
  // on sums of weights.
  bool merges = !splits.mergeAxes.empty() &&
                (isa<SdpaOp>(*op) || Variant(op).needsWeightSums());
  if (!merges && !selectsRows(mask) && splits.ringAxes.empty())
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
