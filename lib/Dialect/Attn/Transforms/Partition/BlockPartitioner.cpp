//===- BlockPartitioner.cpp - Partitions the ops of a function in turn ----===//

#include "BlockPartitioner.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "PartitionOp.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult BlockPartitioner::visit(Block &block) {
  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : block)
    for (Value tensor : getTensorOperands(&op))
      lastUsers[tensor] = &op;
  for (Operation &op : block.without_terminator()) {
    builder.setLoc(op.getLoc());
    if (failed(visit(&op)))
      return failure();
    // The planner looks at all that are left, for each op.
    for (Value tensor : getTensorOperands(&op))
      if (lastUsers.at(tensor) == &op && isa<OpResult>(tensor) &&
          tensor.getParentBlock() == &block)
        shards.erase(tensor);
  }
  builder.setLoc(block.getTerminator()->getLoc());
  return success();
}

Shard BlockPartitioner::describeSourceless(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  auto type = cast<RankedTensorType>(tensor.getType());
  Shard shard{
      /*value=*/nullptr, type, /*extents=*/{},
      Placements(type.getRank(), {SplitAttr::getWhole(op->getContext())})};
  shard.sourceless = tensor;
  if (isa<linalg::LinalgOp>(op)) {
    shard.extents = shards.at(op->getOperands().back()).extents;
    return shard;
  }
  auto size = op->getOperands().take_back(type.getNumDynamicDims()).begin();
  for (int64_t extent : type.getShape())
    shard.extents.push_back(ShapedType::isStatic(extent)
                                ? builder.getConstant(extent)
                                : builder.getSize(*size++));
  return shard;
}

SmallVector<Shard> BlockPartitioner::getOperands(Operation *op) const {
  return llvm::map_to_vector(getTensorOperands(op),
                             [&](Value value) { return shards.at(value); });
}

/// A copy that no op has used yet just ends with the op that made it.
void BlockPartitioner::makeRoomFor(Operation *op) {
  while (!keepers.empty() && !planner.canFit(op, getOperands(op))) {
    for (Value tensor : getTensors(keepers.front()))
      if (auto shard = shards.find(tensor); shard != shards.end())
        shard->second.copies.clear();
    keepers.pop_front();
  }
}

FailureOr<SmallVector<Shard>> BlockPartitioner::partition(Operation *op) {
  makeRoomFor(op);
  if (findBackward(op))
    keepers.push_back(op);
  SmallVector<Value> tensors = getTensorOperands(op);
  SmallVector<Shard> operands = getOperands(op);
  FailureOr<StrategyAttr> strategy = planner.choose(op, operands);
  if (failed(strategy))
    return failure();
  if (mesh.countRanks() > 1 && !onlyPasses(op) && !isa<arith::ConstantOp>(op) &&
      !findRule(op))
    emitRemark(op->getLoc())
        << llvm::formatv("'{0}' has no sharding rule, so all {1} ranks compute "
                         "all of it, and "
                         "each receives up to {2:F0} bytes for that",
                         op->getName(), mesh.countRanks(),
                         planner.countBytes(op, operands))
               .str();
  FailureOr<SmallVector<Shard>> results =
      partitionOp(builder, mesh, op, operands, *strategy);
  // Of a tensor that is taken twice, the first has the new copies.
  for (auto [tensor, shard] : llvm::reverse(llvm::zip_equal(tensors, operands)))
    shards[tensor] = shard;
  return results;
}

LogicalResult BlockPartitioner::visit(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return visit(loop);
  if (op->walk([&](ShardableOpInterface inner) -> WalkResult {
          if (inner == op)
            return success();
          return inner.emitOpError("cannot be partitioned inside '")
                 << op->getName() << "'; only scf.for is supported";
        }).wasInterrupted())
    return failure();
  if (auto query = dyn_cast<tensor::DimOp>(op)) {
    ArrayRef<Value> extents = shards.at(query.getSource()).extents;
    if (auto dim = query.getConstantIndex();
        dim && *dim >= 0 && *dim < std::ssize(extents)) {
      builder.setScalar(query, extents[*dim]);
      return success();
    }
  }
  if (op->getNumResults() == 1 && isSourceless(op->getResult(0))) {
    Shard shard = describeSourceless(op->getResult(0));
    shards[op->getResult(0)] = shard;
    return success();
  }
  if (getTensors(op).empty()) {
    Operation *local = builder.cloneLocal(op, {}, op->getResultTypes());
    for (auto [whole, value] : llvm::zip(op->getResults(), local->getResults()))
      builder.setScalar(whole, value);
    return success();
  }

  FailureOr<SmallVector<Shard>> results = partition(op);
  if (failed(results))
    return failure();
  for (auto [tensor, shard] : llvm::zip_equal(getTensorResults(op), *results))
    shards[tensor] = shard;
  return success();
}

LogicalResult BlockPartitioner::visit(scf::ForOp loop) {
  // What the loop carries is always split like its result.
  SmallVector<Shard> layouts(loop.getNumResults());
  auto toLocal = [&](Operation *op, ValueRange values,
                     SmallVector<Value> &locals) {
    FailureOr<SmallVector<Shard>> moved = partition(op);
    if (failed(moved))
      return failure();
    const Shard *shard = moved->begin();
    for (auto [value, layout] : llvm::zip_equal(values, layouts)) {
      if (!isa<TensorType>(value.getType())) {
        locals.push_back(builder.getScalar(value));
        continue;
      }
      for (auto [extent, before] : llvm::zip(shard->extents, layout.extents))
        if (extent != before)
          CheckOp::create(builder, "an extent that a loop carries", extent,
                          before, before);
      if (!layout.wholeType)
        layout = {/*value=*/nullptr, shard->wholeType, shard->extents,
                  shard->placements};
      locals.push_back(shard++->value);
    }
    return success();
  };
  auto bind = [&](ValueRange wholes, ValueRange locals) {
    for (auto [whole, local, layout] :
         llvm::zip_equal(wholes, locals, layouts)) {
      if (layout.wholeType)
        (shards[whole] = layout).value = local;
      else
        builder.setScalar(whole, local);
    }
  };

  SmallVector<Value> inits, yielded;
  if (failed(toLocal(loop, loop.getInitArgs(), inits)))
    return failure();
  auto local = scf::ForOp::create(
      builder, builder.getScalar(loop.getLowerBound()),
      builder.getScalar(loop.getUpperBound()),
      builder.getScalar(loop.getStep()), inits,
      [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
  // Copies that are made inside do not reach beyond it.
  auto before =
      llvm::map_to_vector<0>(getTensorOperands(loop), [&](Value tensor) {
        return std::pair(tensor, shards.at(tensor));
      });
  {
    LocalBuilder::Scope scope(builder, local.getBody());
    builder.setScalar(loop.getInductionVar(), local.getInductionVar());
    bind(loop.getRegionIterArgs(), local.getRegionIterArgs());
    if (failed(visit(*loop.getBody())) ||
        failed(toLocal(loop.getBody()->getTerminator(), loop.getYieldedValues(),
                       yielded)))
      return failure();
    scf::YieldOp::create(builder, yielded);
  }
  for (auto &[tensor, shard] : before)
    shards[tensor] = shard;
  for (ValueRange values :
       {ValueRange(loop.getRegionIterArgs()), loop.getYieldedValues()})
    for (Value inner : values)
      if (inner.getParentBlock() == loop.getBody())
        shards.erase(inner);
  bind(loop.getResults(), local.getResults());
  return success();
}
