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

FailureOr<SmallVector<Shard>> attn::partitionAttention(
    LocalBuilder &builder, const Mesh &mesh, WholeAttentionOpInterface op,
    OpPartitioner &partitioner, const AttentionSplits &splits) {
  splits.imposeOn(partitioner);
  ArrayRef<Branch> branches =
      op.getMaskAttr() ? op.getMaskAttr().getBranches() : ArrayRef<Branch>();
  Value queryLength = partitioner.getStored(kQuery).extents[kRowDim];
  Value keyLength = partitioner.getStored(kKey).extents[kRowDim];
  if (!branches.empty() && queryLength != keyLength)
    CheckOp::create(builder, "the key length under a dilated mask", keyLength,
                    queryLength, queryLength);

  // Where a rank meets all its keys at once, the op's own local form does. The
  // gradients of `split_kv` are ordinary sums across ranks, unless they depend
  // on sums of weights.
  bool merges = !splits.mergeAxes.empty() &&
                (isa<SdpaOp>(*op) || Variant(op).needsWeightSums());
  bool selects =
      branches.size() > 1 || (!branches.empty() && branches.front().rate > 1);
  if (!merges && !selects && splits.ringAxes.empty())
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
