//===- HandOvers.cpp - Where tensors change their stage -------------------===//

#include "Stages.h"

#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

StringAttr attn::findStageAxis(func::FuncOp function) {
  StringAttr axis;
  forEachSharding(function, [&](ShardingAttr sharding, Location) {
    if (!axis && sharding.getStage())
      axis = sharding.getStage().getAxis();
  });
  function.walk([&](HandOverOp op) {
    if (!axis)
      axis = op.getFrom().value_or(op.getToAttr()).getAxis();
  });
  return axis;
}

Operation *attn::getOutermost(Operation *op) {
  Operation *outermost = op;
  for (; !isa<func::FuncOp>(op); op = op->getParentOp())
    if (!isa<scf::ForOp>(op) && !op->hasTrait<OpTrait::IsTerminator>())
      outermost = op;
  return outermost;
}

std::optional<StageAttr> attn::findWantedStage(OpOperand &use) {
  Operation *user = getOutermost(use.getOwner());
  if (auto query = dyn_cast<tensor::DimOp>(user);
      query && query.getConstantIndex())
    return std::nullopt;
  if (isa<func::ReturnOp>(user))
    return readResultStage(cast<func::FuncOp>(user->getParentOp()),
                           use.getOperandNumber());
  if (auto loop = dyn_cast<scf::ForOp>(user))
    return readStage(loop.getTiedLoopResult(&use));
  if (isa<scf::YieldOp>(user))
    return readStage(user->getParentOp()->getResult(use.getOperandNumber()));
  return readStage(user);
}

static LogicalResult checkAxis(func::FuncOp function, StringAttr axis) {
  LogicalResult result = success();
  forEachSharding(function, [&](ShardingAttr sharding, Location loc) {
    if (failed(result))
      return;
    StageAttr stage = sharding.getStage();
    if (stage && stage.getAxis() != axis)
      result = emitError(loc, "a function has its stages along one axis, but "
                              "this is on '")
               << stage.getAxis().getValue() << "' and another on '"
               << axis.getValue() << "'";
    else if (llvm::any_of(sharding.getSplits(), [&](SplitAttr split) {
               return llvm::is_contained(split.getAxes(), axis);
             }))
      result = emitError(loc, "the stages are along '")
               << axis.getValue() << "', so that axis cannot split a tensor";
  });
  return result;
}

static bool runsOn(Operation *op, StageAttr stage) {
  return op
      ->walk([&](Operation *inner) {
        return readStage(inner) == stage ? WalkResult::interrupt()
                                         : WalkResult::advance();
      })
      .wasInterrupted();
}

/// A sender waits for its receiver. So all that a stage needs goes over when
/// that one takes up its work, and neither waits in the middle of its own.
static Operation *findPlace(Value tensor, Operation *user, StageAttr to) {
  Block *block = tensor.getParentBlock();
  Operation *latest = block->findAncestorOpInBlock(*user);
  if (!readStage(tensor) || !to)
    return latest;
  Operation *producer = tensor.getDefiningOp();
  Operation *op = producer ? producer->getNextNode() : &block->front();
  while (op != latest && !runsOn(op, to))
    op = op->getNextNode();
  return op;
}

namespace {
class HandOverInserter {
public:
  explicit HandOverInserter(const Mesh &mesh) : mesh(mesh) {}

  void serve(OpOperand &use);

private:
  ShardingAttr getSharding(ArrayRef<SplitAttr> splits, StageAttr stage) const {
    return ShardingAttr::get(mesh.getSymbol().getContext(), mesh.getSymbol(),
                             splits, stage);
  }
  Value bring(Value tensor, Operation *user, StageAttr to);

  const Mesh &mesh;
  DenseMap<Value, SmallVector<Value, 2>> copies;
};
} // namespace

Value HandOverInserter::bring(Value tensor, Operation *user, StageAttr to) {
  if (readStage(tensor) == to)
    return tensor;
  // It travels from stage to stage, and not from the first to each of them.
  Value source = tensor;
  for (Value copy : copies[tensor]) {
    if (readStage(copy) == to)
      return copy;
    if (readStage(source))
      source = copy;
  }
  OpBuilder builder(findPlace(source, user, to));
  auto handOver = HandOverOp::create(builder, user->getLoc(), source,
                                     ValueRange(), readStage(source), to);
  writeShardings(handOver, getSharding(readSplits(tensor), to));
  return copies[tensor].emplace_back(handOver);
}

void HandOverInserter::serve(OpOperand &use) {
  if (!isa<RankedTensorType>(use.get().getType()) || isSourceless(use.get()))
    return;
  Operation *user = getOutermost(use.getOwner());
  std::optional<StageAttr> to = findWantedStage(use);
  bool isInternal = !isa<scf::ForOp>(user) &&
                    user->isAncestor(use.get().getParentBlock()->getParentOp());
  if (!to || isInternal)
    return;
  use.set(bring(use.get(), user, *to));
  if (!*to || !onlyPasses(user))
    return;
  // Such an op has no stage, to which a report could charge a resharding.
  Splits splits = getDestinationSplits(use);
  if (splits == readSplits(use.get()))
    return;
  OpBuilder builder(user);
  use.set(ShardOp::create(builder, user->getLoc(), use.get(),
                          getSharding(splits, *to)));
}

LogicalResult attn::insertHandOvers(const Mesh &mesh, func::FuncOp function) {
  StringAttr axis = findStageAxis(function);
  if (!axis)
    return success();
  if (failed(checkAxis(function, axis)))
    return failure();
  SmallVector<OpOperand *> uses;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    llvm::append_range(uses, llvm::make_pointer_range(op->getOpOperands()));
  });
  HandOverInserter inserter(mesh);
  for (OpOperand *use : uses)
    inserter.serve(*use);
  return success();
}
