//===- SeparateStages.cpp - A program for each stage ----------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Dialect/Attn/Transforms/Local/LocalBuilder.h"
#include "Dialect/Attn/Transforms/Shardings/StoredShardings.h"
#include "Stages.h"
#include "attn/Support/Control.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

#include <set>

namespace mlir::attn {
#define GEN_PASS_DEF_SEPARATESTAGESPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// The index of the ranks that have no stage of their own.
constexpr int64_t kOtherStages = -1;

static bool isTensorOrTransfer(Type type) {
  return isa<TensorType, TransferType>(type);
}

static InFlightDiagnostic reportUnknownShape(Location loc) {
  return emitError(loc, "a shape that depends on a tensor of one stage is "
                        "needed on another");
}

namespace {
/// Copies what one stage does of a function's body.
class StageProgram {
public:
  StageProgram(const Mesh &mesh, StringAttr axis, int64_t index,
               func::FuncOp function, ImplicitLocOpBuilder &builder);

  /// Returns the tensors that the function returns.
  FailureOr<SmallVector<Value>> copyBody(ArrayRef<Operation *> ops);

private:
  bool isHere(StageAttr stage) const {
    return !stage || stage.getIndex() == index;
  }
  void markAbsent(Value root);
  bool hasAll(ValueRange values) const {
    return llvm::none_of(values,
                         [&](Value value) { return absent.contains(value); });
  }
  SmallVector<Value> mapPresent(ValueRange values, ValueRange models) const;

  LogicalResult copy(Operation *op);
  LogicalResult copy(scf::ForOp loop);
  LogicalResult copy(HandOverOp op);
  /// Sends `tensor`, and receives one with `count` entries in place of its
  /// first extent.
  Value trade(Value tensor, Expr stage, Value count, int64_t staticCount);
  void send(Value tensor, Expr stage);
  Value receive(HandOverOp op);

  const Mesh &mesh;
  StringAttr axis;
  int64_t index;
  func::FuncOp function;
  ImplicitLocOpBuilder &builder;
  DenseSet<Value> absent;
  DenseSet<Operation *> skipped;
  IRMapping mapping;
};
} // namespace

StageProgram::StageProgram(const Mesh &mesh, StringAttr axis, int64_t index,
                           func::FuncOp function, ImplicitLocOpBuilder &builder)
    : mesh(mesh), axis(axis), index(index), function(function),
      builder(builder) {
  for (Value argument : function.getArguments())
    if (!isHere(readStage(argument)))
      markAbsent(argument);
  function.walk([&](HandOverOp op) {
    if (!isHere(op.getToAttr()))
      markAbsent(op);
  });
}

/// A loop only stops carrying what is absent. Any other op that needs it, or
/// holds an op that does, is skipped.
void StageProgram::markAbsent(Value root) {
  for (SmallVector<Value> work{root}; !work.empty();) {
    Value value = work.pop_back_val();
    if (!absent.insert(value).second)
      continue;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner(), *outermost = getOutermost(user);
      auto loop = dyn_cast<scf::ForOp>(
          isa<scf::YieldOp>(outermost) ? outermost->getParentOp() : outermost);
      int64_t carried = use.getOperandNumber() -
                        (user == loop ? loop.getNumControlOperands() : 0L);
      if (loop && carried >= 0)
        work.append({loop.getRegionIterArg(carried), loop.getResult(carried)});
      else if (!isa<HandOverOp, func::ReturnOp>(user) &&
               skipped.insert(outermost).second)
        llvm::append_range(work, outermost->getResults());
    }
  }
}

SmallVector<Value> StageProgram::mapPresent(ValueRange values,
                                            ValueRange models) const {
  SmallVector<Value> present;
  for (auto [value, model] : llvm::zip_equal(values, models))
    if (hasAll(model))
      present.push_back(mapping.lookupOrDefault(value));
  return present;
}

LogicalResult StageProgram::copy(scf::ForOp loop) {
  ValueRange results = loop.getResults();
  auto local = scf::ForOp::create(
      builder, mapping.lookupOrDefault(loop.getLowerBound()),
      mapping.lookupOrDefault(loop.getUpperBound()),
      mapping.lookupOrDefault(loop.getStep()),
      mapPresent(loop.getInitArgs(), results),
      [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
  mapping.map(loop.getInductionVar(), local.getInductionVar());
  unsigned kept = 0;
  for (auto [argument, result] :
       llvm::zip_equal(loop.getRegionIterArgs(), results)) {
    if (!hasAll(result))
      continue;
    mapping.map(argument, local.getRegionIterArg(kept));
    mapping.map(result, local.getResult(kept++));
  }
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(local.getBody());
  for (Operation &op : loop.getBody()->without_terminator())
    if (failed(copy(&op)))
      return failure();
  scf::YieldOp::create(builder, mapPresent(loop.getYieldedValues(), results));
  return success();
}

Value StageProgram::trade(Value tensor, Expr stage, Value count,
                          int64_t staticCount) {
  Value peer =
      mesh.getGroupMember(Expr(builder, RankOp::create(builder)), axis, stage);
  Value transfer = StartOp::create(builder, tensor, peer, count, 0, peer);
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  shape.front() = staticCount;
  Type arriving = type.clone(shape);
  return WaitOp::create(builder, arriving, transfer).getResult(0);
}

void StageProgram::send(Value tensor, Expr stage) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getRank() == 0)
    tensor = tensor::ExpandShapeOp::create(builder, type.clone({1}), tensor,
                                           ArrayRef<ReassociationIndices>());
  trade(tensor, stage, stage.like(0), 0);
}

Value StageProgram::receive(HandOverOp op) {
  RankedTensorType type = op.getType();
  SmallVector<int64_t> shape(type.getShape());
  if (shape.empty())
    shape.push_back(1);
  SmallVector<Value> sizes = mapPresent(op.getSizes(), op.getSizes());
  Expr from = Expr::constant(builder, builder.getIndexType(),
                             op.getFromAttr().getIndex());
  int64_t count = std::exchange(shape.front(), 0);
  bool isStatic = ShapedType::isStatic(count);
  Value nothing = tensor::EmptyOp::create(
      builder, type.clone(shape), ArrayRef(sizes).drop_front(!isStatic));
  Value received =
      trade(nothing, from, isStatic ? from.like(count) : sizes.front(), count);
  if (type.getRank() != 0)
    return received;
  return tensor::CollapseShapeOp::create(builder, type, received,
                                         ArrayRef<ReassociationIndices>());
}

LogicalResult StageProgram::copy(HandOverOp op) {
  StageAttr from = op.getFromAttr(), to = op.getToAttr();
  bool sends = from && isHere(from);
  if (!sends && !isHere(to))
    return success();
  if (!hasAll(isHere(from) ? ValueRange(op.getSource()) : op.getSizes()))
    return reportUnknownShape(op.getLoc());
  if (!isHere(from)) {
    mapping.map(op.getResult(), receive(op));
    return success();
  }

  Value source = mapping.lookupOrDefault(op.getSource());
  mapping.map(op.getResult(), source);
  Expr own = Expr::constant(builder, builder.getIndexType(), index);
  int64_t stages = mesh.countParts(axis);
  if (from && to)
    send(source, own.like(to.getIndex()));
  else if (from)
    loop(own.like(1), own.like(stages),
         [&](Expr hops) { send(source, (own + hops) % stages); });
  return success();
}

LogicalResult StageProgram::copy(Operation *op) {
  builder.setLoc(op->getLoc());
  if (skipped.contains(op))
    return success(!op->walk([](HandOverOp inner) -> WalkResult {
                        return reportUnknownShape(inner.getLoc());
                      }).wasInterrupted());
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return copy(loop);
  if (auto handOver = dyn_cast<HandOverOp>(op))
    return copy(handOver);
  builder.clone(*op, mapping);
  return success();
}

FailureOr<SmallVector<Value>>
StageProgram::copyBody(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    if (failed(copy(op)))
      return failure();
  SmallVector<Value> results;
  Operation *exit = function.front().getTerminator();
  builder.setLoc(exit->getLoc());
  for (auto [number, value] : llvm::enumerate(exit->getOperands())) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      break;
    if (!isHere(readResultStage(function, number))) {
      SmallVector<Value> zeros(type.getNumDynamicDims(),
                               arith::ConstantIndexOp::create(builder, 0));
      results.push_back(tensor::EmptyOp::create(builder, type, zeros));
    } else if (hasAll(value)) {
      results.push_back(mapping.lookupOrDefault(value));
    } else {
      return reportUnknownShape(value.getLoc());
    }
  }
  return results;
}

/// The ops of the body but for the index arithmetic, which all stages share.
static SetVector<Operation *> findWork(Block &body) {
  SetVector<Operation *> work;
  for (Operation &op : body.without_terminator())
    if (op.getNumRegions() != 0 ||
        llvm::any_of(op.getResultTypes(), isTensorOrTransfer) ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return isTensorOrTransfer(operand.getType()) ||
                 work.contains(operand.getDefiningOp());
        }))
      work.insert(&op);
  return work;
}

/// The last one is the switch's default.
static SmallVector<int64_t> listStages(func::FuncOp function, int64_t size) {
  std::set<int64_t> named;
  auto add = [&](StageAttr stage) {
    if (stage)
      named.insert(stage.getIndex());
  };
  forEachSharding(function, [&](ShardingAttr sharding, Location) {
    add(sharding.getStage());
  });
  function.walk([&](HandOverOp op) {
    add(op.getFromAttr());
    add(op.getToAttr());
  });
  SmallVector<int64_t> stages(named.begin(), named.end());
  if (std::ssize(stages) < size)
    stages.push_back(kOtherStages);
  return stages;
}

static LogicalResult separate(func::FuncOp function, StringAttr axis) {
  Mesh mesh = Mesh::of(function);
  Block &body = function.front();
  Operation *exit = body.getTerminator();
  SetVector<Operation *> work = findWork(body);
  SmallVector<Type> types;
  for (Value result : exit->getOperands()) {
    if (isa<TensorType>(result.getType()))
      types.push_back(result.getType());
    else if (work.contains(result.getDefiningOp()))
      return reportUnknownShape(result.getLoc());
  }

  SmallVector<int64_t> stages = listStages(function, mesh.countParts(axis));
  ImplicitLocOpBuilder builder(function.getLoc(), exit);
  // All analyse the function before any adds to it.
  SmallVector<StageProgram, 0> programs;
  for (int64_t index : stages)
    programs.emplace_back(mesh, axis, index, function, builder);
  auto choice = scf::IndexSwitchOp::create(
      builder, types,
      mesh.getPartIndex(Expr(builder, RankOp::create(builder)), axis),
      ArrayRef(stages).drop_back(), stages.size() - 1);
  choice->setAttr(AttnDialect::kStages, builder.getUnitAttr());
  for (auto [number, program] : llvm::enumerate(programs)) {
    builder.createBlock(number + 1 == stages.size()
                            ? &choice.getDefaultRegion()
                            : &choice.getCaseRegions()[number]);
    FailureOr<SmallVector<Value>> results =
        program.copyBody(work.getArrayRef());
    if (failed(results))
      return failure();
    scf::YieldOp::create(builder, *results);
  }

  exit->setOperands(0, types.size(), choice.getResults());
  for (Operation *op : llvm::reverse(work))
    op->erase();
  // A ring that is skipped leaves the empty transfer that it begins with.
  choice.walk([](StartOp start) {
    if (start.use_empty())
      start.erase();
  });
  eraseDeadOps(body);
  return success();
}

Operation *attn::findStageSwitch(Operation *function) {
  for (auto choice : function->getRegion(0).getOps<scf::IndexSwitchOp>())
    if (choice->hasAttr(AttnDialect::kStages))
      return choice;
  return nullptr;
}

namespace {
struct SeparateStagesPass
    : attn::impl::SeparateStagesPassBase<SeparateStagesPass> {
  void runOnOperation() override {
    getOperation().walk([&](func::FuncOp function) {
      if (!function->hasAttr(AttnDialect::kPartitioned) ||
          !function.getBody().hasOneBlock() || findStageSwitch(function))
        return;
      if (StringAttr axis = findStageAxis(function);
          axis && failed(separate(function, axis)))
        signalPassFailure();
    });
  }
};
} // namespace
