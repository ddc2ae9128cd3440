//===- PartitionOp.cpp - One rank's share of any op -----------------------===//

#include "PartitionOp.h"

#include "Dialect/Attn/Transforms/Local/UpstreamPartitioner.h"
#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "Dialect/Attn/Transforms/Strategies/AttentionPartitioner.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

static Shard handOver(LocalBuilder &builder, HandOverOp op, Shard shard) {
  auto model =
      builder.createEmpty(shard).value.getDefiningOp<tensor::EmptyOp>();
  shard.value =
      HandOverOp::create(builder, shard.value, model.getDynamicSizes(),
                         op.getFromAttr(), op.getToAttr());
  model.erase();
  shard.copies.clear();
  return shard;
}

FailureOr<SmallVector<Shard>> attn::partitionOp(LocalBuilder &builder,
                                                const Mesh &mesh, Operation *op,
                                                MutableArrayRef<Shard> operands,
                                                StrategyAttr strategy) {
  if (onlyPasses(op)) {
    SmallVector<Shard> results;
    for (OpOperand &use : op->getOpOperands())
      if (isa<TensorType>(use.get().getType()))
        results.push_back(builder.reshard(
            operands[results.size()],
            getStoredPlacements(mesh, getDestinationSplits(use))));
    return results;
  }
  if (auto change = dyn_cast<HandOverOp>(op))
    return SmallVector<Shard>{handOver(builder, change, operands.front())};
  if (!isa<ShardableOpInterface>(op))
    return partitionUpstream(builder, mesh, op, operands);
  OpPartitioner partitioner(builder, mesh, op, operands);
  auto attention = dyn_cast<WholeAttentionOpInterface>(op);
  if (!attention)
    return partitioner.build();
  AttentionSplits splits(partitioner);
  splits.follow(mesh, strategy, attention.getMaskAttr());
  return partitionAttention(builder, mesh, attention, partitioner, splits);
}
