//===- InferStages.cpp - A stage for every tensor -------------------------===//
//
// Weights stay and activations move. So an op that reads a placed weight runs
// there, and any other stays with its latest operand. The ops between two
// stages then change sides where the fewest bytes cross. Last, what comes from
// no placed tensor joins its users, if they agree.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

static double estimateBytes(Value tensor) {
  constexpr int64_t kUsualExtent = 1024;
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || !type.getElementType().isIntOrIndexOrFloat())
    return 0;
  double bytes = getByteWidth(type.getElementType());
  for (int64_t extent : type.getShape())
    bytes *= ShapedType::isStatic(extent) ? extent : kUsualExtent;
  return bytes;
}

static SetVector<Value> getSources(Operation *op) {
  return {llvm::from_range, llvm::make_filter_range(getTensorOperands(op),
                                                    std::not_fn(isSourceless))};
}

namespace {
class StageInference {
public:
  StageInference(const Mesh &mesh, func::FuncOp function)
      : mesh(mesh), function(function) {}

  void run();

private:
  void place(Operation *op, StageAttr stage);
  void followOperands(Block &block);
  void followOperands(Operation *op);
  void followOperands(scf::ForOp loop);
  /// Nothing if no use has a say, and null if they need several stages.
  std::optional<StageAttr> askUsers(ValueRange tensors);
  /// What crosses between the stages anew, now that `op` is on `stage`.
  double countAddedBytes(Operation *op, StageAttr stage);
  void chooseCuts(Block &block);
  void followUsers(Block &block);
  void placeSignature();

  const Mesh &mesh;
  func::FuncOp function;
  /// Arguments with an annotation, and what is only another form of one.
  DenseSet<Value> weights;
  DenseSet<Operation *> fixed;
  /// For a tensor on a stage: how late in the function it is made.
  DenseMap<Value, size_t> ages;
};
} // namespace

void StageInference::place(Operation *op, StageAttr stage) {
  for (Value result : getTensorResults(op))
    writeStage(mesh, result, stage);
}

void StageInference::followOperands(Operation *op) {
  SetVector<Value> sources = getSources(op);
  std::optional<ShardingRule> rule = findRule(op);
  bool updates =
      rule && rule->updatesFirstOperand && weights.contains(op->getOperand(0));
  Value weight, latest;
  for (Value source : sources) {
    if (!readStage(source))
      continue;
    if (weights.contains(source) &&
        (!weight || estimateBytes(source) >= estimateBytes(weight)))
      weight = source;
    if (!latest || ages.lookup(source) >= ages.lookup(latest))
      latest = source;
  }
  if (updates)
    weight = op->getOperand(0);

  StageAttr written = readStage(op);
  if (written || weight)
    fixed.insert(op);
  if (written)
    place(op, written);
  else if (weight || latest)
    place(op, readStage(weight ? weight : latest));
  for (Value result : getTensorResults(op)) {
    ages.try_emplace(result, ages.size());
    if (weight && (updates || sources.size() == 1) &&
        readStage(result) == readStage(weight))
      weights.insert(result);
  }
}

void StageInference::followOperands(scf::ForOp loop) {
  DenseSet<Value> free;
  for (auto [init, argument, result] : llvm::zip_equal(
           loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults())) {
    if (readStage(result))
      continue;
    if (StageAttr stage = readStage(init))
      writeStage(mesh, result, stage);
    if (weights.contains(init))
      weights.insert_range(ValueRange{argument, result});
    else
      free.insert(result);
  }
  followOperands(*loop.getBody());
  for (auto [next, result] :
       llvm::zip_equal(loop.getYieldedValues(), loop.getResults())) {
    if (StageAttr stage = readStage(next); stage && free.contains(result))
      writeStage(mesh, result, stage);
    ages.try_emplace(result, ages.size());
  }
}

void StageInference::followOperands(Block &block) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      followOperands(loop);
    else if (!getTensorResults(&op).empty())
      followOperands(&op);
  }
}

std::optional<StageAttr> StageInference::askUsers(ValueRange tensors) {
  std::optional<StageAttr> agreed;
  for (Value tensor : tensors) {
    for (OpOperand &use : tensor.getUses()) {
      std::optional<StageAttr> wanted = findWantedStage(use);
      // A result without an annotation stays where its value is.
      if (isa<func::ReturnOp>(use.getOwner()) &&
          !function.getResultAttr(use.getOperandNumber(),
                                  AttnDialect::kSharding))
        wanted =
            readStage(tensor) ? std::optional(readStage(tensor)) : std::nullopt;
      if (wanted && agreed && *wanted != *agreed)
        return StageAttr();
      if (wanted)
        agreed = wanted;
    }
  }
  return agreed;
}

double StageInference::countAddedBytes(Operation *op, StageAttr stage) {
  double bytes = 0;
  for (Value result : getTensorResults(op))
    bytes -= result.use_empty() ? 0 : estimateBytes(result);
  for (Value source : getSources(op))
    if (readStage(source) && readStage(source) != stage &&
        llvm::none_of(source.getUses(), [&](OpOperand &use) {
          return !op->isAncestor(use.getOwner()) &&
                 findWantedStage(use) == stage;
        }))
      bytes += estimateBytes(source);
  return bytes;
}

/// Going backwards, ops move to the stage of their users on trial. Those since
/// the best cut so far go back when a fixed op ends the search.
void StageInference::chooseCuts(Block &block) {
  SmallVector<std::pair<Operation *, StageAttr>> onTrial;
  double addedBytes = 0;
  auto takeBack = [&] {
    for (auto [op, stage] : std::exchange(onTrial, {}))
      place(op, stage);
    addedBytes = 0;
  };
  for (Operation &op : llvm::reverse(block)) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      takeBack();
      chooseCuts(*loop.getBody());
    }
    StageAttr own = readStage(&op);
    if (!own)
      continue;
    if (fixed.contains(&op)) {
      if (!weights.contains(op.getResult(0)))
        takeBack();
      continue;
    }
    StageAttr next = askUsers(getTensorResults(&op)).value_or(own);
    if (!next || next == own)
      continue;
    place(&op, next);
    onTrial.emplace_back(&op, own);
    addedBytes += countAddedBytes(&op, next);
    if (addedBytes < 0) {
      onTrial.clear();
      addedBytes = 0;
    }
  }
  takeBack();
}

void StageInference::followUsers(Block &block) {
  for (Operation &op : llvm::reverse(block)) {
    SmallVector<Value> results = getTensorResults(&op);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      followUsers(*loop.getBody());
    else if (!results.empty() && !readStage(&op) && !fixed.contains(&op) &&
             !isSourceless(results.front()))
      if (StageAttr stage = askUsers(results).value_or(nullptr))
        place(&op, stage);
  }
}

void StageInference::placeSignature() {
  SmallVector<StageAttr> resultStages =
      llvm::map_to_vector(function.front().getTerminator()->getOperands(),
                          [](Value value) { return readStage(value); });
  auto canPlace = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && tensor.getRank() > 0;
  };
  SignatureEditor signature(function);
  for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
    StageAttr stage = readStage(argument);
    if (!weights.contains(argument) && canPlace(argument.getType())) {
      stage = askUsers(argument).value_or(nullptr);
      if (stage)
        signature.arguments[index].set(
            AttnDialect::kSharding,
            ShardingAttr::get(stage.getContext(), mesh.getSymbol(),
                              readSplits(argument), stage));
    }
    if (auto result = getAliasedResult(function, index))
      resultStages[*result] = stage;
  }
  for (auto [index, stage, type] :
       llvm::enumerate(resultStages, function.getResultTypes()))
    if (stage && canPlace(type) &&
        !function.getResultAttr(index, AttnDialect::kSharding))
      signature.results[index].set(
          AttnDialect::kSharding,
          ShardingAttr::get(type.getContext(), mesh.getSymbol(),
                            readResultSplits(function, index), stage));
}

void StageInference::run() {
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), AttnDialect::kSharding))
      weights.insert(argument);
  followOperands(function.front());
  chooseCuts(function.front());
  followUsers(function.front());
  placeSignature();
}

void attn::inferStages(const Mesh &mesh, func::FuncOp function) {
  if (function.getBody().hasOneBlock() &&
      isa<func::ReturnOp>(function.front().getTerminator()) &&
      findStageAxis(function))
    StageInference(mesh, function).run();
}
