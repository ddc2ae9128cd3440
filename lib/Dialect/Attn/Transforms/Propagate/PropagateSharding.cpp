//===- PropagateSharding.cpp - Infer every sharding -----------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Dialect/Attn/Transforms/Shardings/Calls.h"
#include "Dialect/Attn/Transforms/Shardings/EightBitQueries.h"
#include "Dialect/Attn/Transforms/Shardings/Factors.h"
#include "Dialect/Attn/Transforms/Shardings/Rules.h"
#include "Dialect/Attn/Transforms/Stages/Stages.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <deque>

namespace mlir::attn {
#define GEN_PASS_DEF_PROPAGATESHARDINGPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

namespace {

/// A value, or a result of the function.
struct Tensor {
  Type type;
  Splits splits;
  SmallVector<unsigned> constraints;
};

/// A rule applied to some tensors.
struct Constraint {
  ShardingRule rule;
  SmallVector<Tensor *> tensors;
  size_t operandCount;
};

/// Each dimension is decided at most once, so the work is linear.
class Propagator {
public:
  Propagator(const Mesh &mesh, func::FuncOp function);

  void solve();
  void annotate();

private:
  Tensor *addTensor(Type type, Splits splits);
  Tensor *getTensor(Value value);
  void addConstraint(Constraint constraint);
  void addIdentity(Value value, Tensor *destination);
  void addConstraints(Block &block);

  FactorView getView(const Constraint &constraint, size_t tensor,
                     size_t dim) const;
  Splits chooseFactorSplits(const Constraint &constraint) const;
  void apply(const Constraint &constraint, int lowestPriority);
  ShardingAttr close(const Tensor &tensor, StageAttr stage) const;

  const Mesh &mesh;
  func::FuncOp function;
  std::deque<Tensor> tensors;
  DenseMap<Value, Tensor *> values;
  SmallVector<Tensor *> results;
  /// The ops whose results get annotated.
  SmallVector<Operation *> ops;
  SmallVector<Constraint, 0> constraints;
  std::deque<unsigned> worklist;
};

} // namespace

Propagator::Propagator(const Mesh &mesh, func::FuncOp function)
    : mesh(mesh), function(function) {
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    results.push_back(addTensor(type, readResultSplits(function, index)));
  for (BlockArgument argument : function.getArguments())
    if (auto result = getAliasedResult(function, argument.getArgNumber()))
      values[argument] = results[*result];

  for (Block &block : function.getBody())
    addConstraints(block);
  for (auto exit : function.getOps<func::ReturnOp>())
    for (auto [value, result] : llvm::zip_equal(exit.getOperands(), results))
      addIdentity(value, result);
}

void Propagator::addConstraints(Block &block) {
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      ops.push_back(&op);
      for (auto [result, argument] :
           llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs())) {
        Tensor *carried = getTensor(result);
        values[argument] = carried;
      }
      addConstraints(*loop.getBody());
      for (ValueRange given :
           {ValueRange(loop.getInitArgs()), loop.getYieldedValues()})
        for (auto [value, result] : llvm::zip_equal(given, loop.getResults()))
          addIdentity(value, getTensor(result));
    } else if (std::optional<ShardingRule> rule = findRule(&op);
               rule &&
               !(op.getNumResults() == 1 && isSourceless(op.getResult(0)))) {
      ops.push_back(&op);
      if (rule->updatesFirstOperand && !isSourceless(op.getOperand(0)) &&
          llvm::all_of(readSplits(op.getResult(0)),
                       std::mem_fn(&SplitAttr::isOpen))) {
        Tensor *updated = getTensor(op.getOperand(0));
        values[op.getResult(0)] = updated;
      }
      addConstraint(
          {std::move(*rule),
           llvm::map_to_vector(getTensors(&op),
                               [&](Value value) { return getTensor(value); }),
           getTensorOperands(&op).size()});
    }
  }
}

Tensor *Propagator::addTensor(Type type, Splits splits) {
  return &tensors.emplace_back(Tensor{type, std::move(splits), {}});
}

Tensor *Propagator::getTensor(Value value) {
  // Users of a sourceless tensor have nothing to agree on.
  Tensor *&tensor = values[value];
  if (!tensor || isSourceless(value))
    tensor = addTensor(value.getType(), readSplits(value));
  return tensor;
}

void Propagator::addConstraint(Constraint constraint) {
  for (Tensor *tensor : constraint.tensors)
    tensor->constraints.push_back(constraints.size());
  worklist.push_back(constraints.size());
  constraints.push_back(std::move(constraint));
}

void Propagator::addIdentity(Value value, Tensor *destination) {
  addConstraint({ShardingRule::getIdentity(destination->splits.size()),
                 {getTensor(value), destination},
                 /*operandCount=*/1});
}

FactorView Propagator::getView(const Constraint &constraint, size_t tensor,
                               size_t dim) const {
  return {mesh, constraint.rule, constraint.rule.tensors[tensor][dim],
          cast<ShapedType>(constraint.tensors[tensor]->type).getDimSize(dim)};
}

/// The first split that each factor has on some tensor, or null.
Splits Propagator::chooseFactorSplits(const Constraint &constraint) const {
  const ShardingRule &rule = constraint.rule;
  Splits chosen(rule.factors.size()), parallel;
  SmallVector<bool> isWrittenWhole(rule.factors.size());
  for (auto [tensor, dim] : getPrecedence(rule, constraint.operandCount)) {
    unsigned factor = rule.tensors[tensor][dim].factor;
    SplitAttr split = constraint.tensors[tensor]->splits[dim];
    Factor::Kind kind = rule.factors[factor].kind;
    isWrittenWhole[factor] |= !split.isSplit() && !split.isOpen();
    // As in partitioning, an axis serves one parallel factor.
    if (!split.isSplit() || chosen[factor] || kind == Factor::Whole ||
        (kind == Factor::Parallel && usesAxisOf(parallel, split)))
      continue;
    chosen[factor] = getView(constraint, tensor, dim).toFactor(split);
    if (kind == Factor::Parallel && chosen[factor])
      parallel.push_back(split);
  }

  auto borrow = [&](size_t factor, size_t model) {
    if (!chosen[factor] && !isWrittenWhole[factor])
      chosen[factor] = chosen[model];
  };
  for (auto [index, factor] : llvm::enumerate(rule.factors)) {
    if (!factor.splitLike)
      continue;
    borrow(index, *factor.splitLike);
    if (chosen[index] && !usesAxisOf(parallel, chosen[index]))
      borrow(*factor.splitLike, index);
  }
  return chosen;
}

void Propagator::apply(const Constraint &constraint, int lowestPriority) {
  Splits chosen = chooseFactorSplits(constraint);
  for (auto [index, tensor, uses] :
       llvm::enumerate(constraint.tensors, constraint.rule.tensors)) {
    for (auto [dim, use] : llvm::enumerate(uses)) {
      SplitAttr split = chosen[use.factor];
      if (!split || !tensor->splits[dim].isOpen() ||
          constraint.rule.factors[use.factor].priority < lowestPriority ||
          usesAxisOf(tensor->splits, split))
        continue;
      split = getView(constraint, index, dim).toDimension(split);
      if (!split)
        continue;
      tensor->splits[dim] = split;
      llvm::append_range(worklist, tensor->constraints);
    }
  }
}

/// Whether a factor of a weight may yet get a split, which would then have lost
/// its axis to another.
static bool mayBeTooEarly(const Constraint &constraint) {
  const ShardingRule &rule = constraint.rule;
  bool hasWeight = false;
  for (size_t operand : llvm::seq(constraint.operandCount)) {
    for (auto [use, split] : llvm::zip_equal(
             rule.tensors[operand], constraint.tensors[operand]->splits)) {
      if (rule.factors[use.factor].priority != kWeightPriority)
        continue;
      if (split.isSplit())
        return false;
      hasWeight = true;
    }
  }
  return hasWeight;
}

void Propagator::solve() {
  std::deque<unsigned> postponed;
  while (!worklist.empty() || !postponed.empty()) {
    bool canWait = !worklist.empty();
    std::deque<unsigned> &queue = canWait ? worklist : postponed;
    unsigned next = queue.front();
    queue.pop_front();
    bool waits = canWait && mayBeTooEarly(constraints[next]);
    if (waits)
      postponed.push_back(next);
    apply(constraints[next], waits ? kBatchPriority : INT_MIN);
  }
}

ShardingAttr Propagator::close(const Tensor &tensor, StageAttr stage) const {
  MLIRContext *context = tensor.type.getContext();
  Splits splits = tensor.splits;
  llvm::replace(splits, SplitAttr::getOpen(context),
                SplitAttr::getWhole(context));
  return ShardingAttr::get(context, mesh.getSymbol(), splits, stage);
}

void Propagator::annotate() {
  SignatureEditor signature(function);
  for (BlockArgument argument : function.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      signature.arguments[argument.getArgNumber()].set(
          AttnDialect::kSharding,
          close(*getTensor(argument), readStage(argument)));
  for (auto [index, result] : llvm::enumerate(results))
    if (isa<RankedTensorType>(result->type))
      signature.results[index].set(
          AttnDialect::kSharding,
          close(*result, readResultStage(function, index)));

  for (Operation *op : ops)
    if (!getTensorResults(op).empty())
      writeShardings(
          op,
          llvm::map_to_vector(op->getResults(), [&](Value value) -> Attribute {
            if (!isa<RankedTensorType>(value.getType()))
              return UnitAttr::get(op->getContext());
            return close(*getTensor(value), readStage(value));
          }));
}

namespace {
struct PropagateShardingPass
    : attn::impl::PropagateShardingPassBase<PropagateShardingPass> {
  void runOnOperation() override {
    widenEightBitQueries(getOperation());
    if (failed(checkAttributeSpelling(getOperation())) ||
        failed(checkFunctionKinds(getOperation())) ||
        getOperation()
            .walk(
                [](ModuleOp module) { return WalkResult(inlineCalls(module)); })
            .wasInterrupted())
      return signalPassFailure();
    getOperation().walk([&](func::FuncOp function) {
      Mesh mesh = Mesh::of(function);
      if (!mesh.getSymbol() || !needsPartitioning(function))
        return;
      if (failed(unifyAliases(function)))
        return signalPassFailure();
      inferStages(mesh, function);
      Propagator propagator(mesh, function);
      propagator.solve();
      propagator.annotate();
    });
  }
};
} // namespace
