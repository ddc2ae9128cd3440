//===- Trial.cpp - One op, partitioned to be costed -----------------------===//

#include "Trial.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "PartitionOp.h"

using namespace mlir;
using namespace mlir::attn;

Planner::Trial::Trial(Planner &planner, Operation *op, ArrayRef<Shard> given)
    : planner(planner), op(op),
      builder(planner.mesh, op->getLoc(), &region.emplaceBlock()) {
  builder.setForCosting();
  for (Shard shard : given) {
    shard.extents = llvm::map_to_vector<4>(
        planner.footprint.getTypicalShape(shard),
        [&](int64_t extent) { return builder.getConstant(extent); });
    for (auto &[placements, copy] : shard.copies)
      copy = builder
                 .createEmpty({/*value=*/nullptr, shard.wholeType,
                               shard.extents, placements})
                 .value;
    if (!shard.sourceless)
      shard.value = builder.createEmpty(shard).value;
    operands.push_back(shard);
  }
}

AttentionSplits Planner::Trial::getStoredSplits() {
  OpPartitioner partitioner(builder, planner.mesh, op, operands);
  return AttentionSplits(partitioner);
}

/// Equal for programs that differ only in their locations.
static std::string getFingerprint(Block &program, ArrayRef<Value> excluded) {
  std::string text;
  llvm::raw_string_ostream os(text);
  DenseMap<Value, size_t> numbers;
  auto getNumber = [&](Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  };
  program.walk([&](Operation *op) {
    os << op->getName() << op->getAttrDictionary().getAsOpaquePointer();
    for (Value value :
         llvm::concat<Value>(op->getOperands(), ValueRange(op->getResults())))
      os << ' ' << getNumber(value) << ' '
         << value.getType().getAsOpaquePointer();
  });
  for (Value value : excluded)
    os << ' ' << getNumber(value);
  return text;
}

LogicalResult Planner::Trial::append(SdpaBackwardOp backward,
                                     StrategyAttr strategy) {
  SmallVector<Value> known = getTensors(op);
  auto shards = llvm::to_vector(llvm::concat<Shard>(operands, results));
  SmallVector<Shard> taken;
  for (Value tensor : backward->getOperands()) {
    if (const Value *found = llvm::find(known, tensor); found != known.end()) {
      taken.push_back(shards[found - known.begin()]);
      continue;
    }
    // Such as `dout`, which is still to be computed.
    auto type = cast<RankedTensorType>(tensor.getType());
    Shard layout{/*value=*/nullptr, type, /*extents=*/{},
                 getStoredPlacements(planner.mesh, readSplits(tensor))};
    for (auto [dim, extent] : llvm::enumerate(type.getShape()))
      layout.extents.push_back(
          ShapedType::isStatic(extent)
              ? builder.getConstant(extent)
              : results.front().extents[std::min<size_t>(dim, kRowDim)]);
    taken.push_back(builder.createEmpty(layout));
  }
  return partitionOp(builder, planner.mesh, backward, taken, strategy);
}

LogicalResult Planner::Trial::partition(StrategyAttr strategy,
                                        SdpaBackwardOp backward) {
  // These count as standing memory. The function's results are the caller's.
  SmallVector<Value> excluded;
  for (const Shard &operand : operands) {
    if (operand.value)
      excluded.push_back(operand.value);
    llvm::append_range(excluded, llvm::make_second_range(operand.copies));
  }
  FailureOr<SmallVector<Shard>> built =
      partitionOp(builder, planner.mesh, op, operands, strategy);
  if (failed(built))
    return failure();
  results = std::move(*built);
  if (backward && failed(append(backward, strategy)))
    return failure();

  for (auto [index, result] : llvm::enumerate(results))
    if (result.value && (isa<func::ReturnOp>(op) ||
                         (!onlyPasses(op) &&
                          planner.footprint.isReturned(
                              getTensorResults(op)[index], result.placements))))
      excluded.push_back(result.value);
  model.emplace(planner.mesh, planner.documents, region.front(), excluded);
  findings = &planner.findings[getFingerprint(region.front(), excluded)];
  return success();
}

RankCost Planner::Trial::runMicroBatches(int64_t rank) {
  RankCost total;
  for (int64_t microBatch : llvm::seq(planner.microBatches))
    total.append(model->run(rank, microBatch));
  return total;
}

int64_t Planner::Trial::measureEffort() {
  if (findings->effort == 0) {
    int64_t last = planner.mesh.countRanks() - 1, before = model->getEffort();
    findings->costs[last] = runMicroBatches(last);
    findings->effort = model->getEffort() - before;
  }
  return findings->effort;
}

RankCost Planner::Trial::getCost(int64_t rank) {
  RankCost cost;
  if (planner.mesh.isOnStage(rank, readStage(op))) {
    auto [known, isNew] = findings->costs.try_emplace(rank);
    if (isNew)
      known->second = runMicroBatches(rank);
    cost = known->second;
  }
  // Otherwise nothing looks at the memory.
  if (planner.memoryLimit || planner.explanation)
    cost.peakBytes += planner.footprint.getStandingBytes(rank);
  return cost;
}

void Planner::Trial::describeTensors(OpExplanation &entry,
                                     StrategyAttr strategy) {
  std::optional<OpPartitioner> partitioner;
  if (!onlyPasses(op))
    partitioner.emplace(builder, planner.mesh, op, operands);
  if (auto attention = dyn_cast<WholeAttentionOpInterface>(op)) {
    AttentionSplits splits(*partitioner);
    entry.mask = attention.getMaskAttr();
    entry.clauses.assign(attention.getClauses().getKinds());
    splits.follow(planner.mesh, strategy, attention);
    splits.imposeOn(*partitioner);
  }

  auto getSplits = [](ArrayRef<Placement> placements) {
    return llvm::map_to_vector(placements, std::mem_fn(&Placement::split));
  };
  for (size_t tensor : llvm::seq(operands.size() + results.size())) {
    bool isOperand = tensor < operands.size();
    const Shard &stored = isa<ShardableOpInterface>(op)
                              ? partitioner->getStored(tensor)
                          : isOperand ? operands[tensor]
                                      : results[tensor - operands.size()];
    Placements working = partitioner ? partitioner->getNeededPlacements(tensor)
                                     : stored.placements;
    (isOperand ? entry.operands : entry.results)
        .push_back({stored.wholeType.getElementType(),
                    planner.footprint.getTypicalShape(stored),
                    getSplits(stored.placements), getSplits(working),
                    !stored.wholeType.hasStaticShape(),
                    llvm::any_of(working, std::mem_fn(&Placement::overlaps))});
  }
}
