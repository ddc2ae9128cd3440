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

SdpaBackwardOp attn::findBackward(Operation *op) {
  if (!isa<SdpaOp>(op))
    return nullptr;
  for (Operation *user : op->getResult(1).getUsers())
    if (auto backward = dyn_cast<SdpaBackwardOp>(user);
        backward && user->getBlock() == op->getBlock() &&
        readStage(user) == readStage(op) &&
        llvm::equal(user->getOperands().take_front(kOut),
                    op->getOperands().take_front(kOut)))
      return backward;
  return nullptr;
}

/// Tensors that are split by heads are no larger than they were. Gathered ones
/// are, and would add up over the layers unless a limit stops that.
static bool isWorthKeeping(const Mesh &mesh, Operation *op,
                           const AttentionSplits &splits) {
  return findBackward(op) && splits.mergeAxes.empty() &&
         (splits.gatherAxes.empty() ||
          mesh.getFigure(AttnDialect::kMemoryLimit));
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
  splits.follow(mesh, strategy, attention);
  if (isWorthKeeping(mesh, op, splits))
    partitioner.keepCopiesFor(findBackward(op));
  FailureOr<SmallVector<Shard>> results =
      partitionAttention(builder, mesh, attention, partitioner, splits);
  for (auto [tensor, operand] : llvm::enumerate(operands))
    operand.copies = partitioner.getStored(tensor).copies;
  return results;
}
