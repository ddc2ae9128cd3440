//===- PropagateSharding.cpp - Infer every sharding -----------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Annotations.h"
#include "attn/Analysis/Groups.h"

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
  void addConstraint(ShardingRule rule, SmallVector<Tensor *> tensors);

  Grouping getGrouping(const Tensor &tensor, size_t dim, FactorDim use) const;
  Splits chooseFactorSplits(const Constraint &constraint) const;
  void apply(const Constraint &constraint);
  ShardingAttr close(const Tensor &tensor) const;

  const Mesh &mesh;
  func::FuncOp function;
  std::deque<Tensor> tensors;
  DenseMap<Value, Tensor *> values;
  SmallVector<Tensor *> results;
  SmallVector<Constraint, 0> constraints;
  std::deque<unsigned> worklist;
};

} // namespace

Propagator::Propagator(const Mesh &mesh, func::FuncOp function)
    : mesh(mesh), function(function) {
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    results.push_back(addTensor(type, readResultSplits(function, index)));

  function.walk([&](ShardableOpInterface op) {
    addConstraint(op.getShardingRule(),
                  llvm::map_to_vector(getTensors(op), [&](Value value) {
                    return getTensor(value);
                  }));
  });
  for (auto exit : function.getOps<func::ReturnOp>())
    for (auto [value, result] : llvm::zip_equal(exit.getOperands(), results))
      addConstraint(ShardingRule::getIdentity(result->splits.size()),
                    {getTensor(value), result});
}

Tensor *Propagator::addTensor(Type type, Splits splits) {
  return &tensors.emplace_back(Tensor{type, std::move(splits), {}});
}

Tensor *Propagator::getTensor(Value value) {
  Tensor *&tensor = values[value];
  if (!tensor)
    tensor = addTensor(value.getType(), readSplits(value));
  return tensor;
}

void Propagator::addConstraint(ShardingRule rule,
                               SmallVector<Tensor *> members) {
  for (Tensor *tensor : members)
    tensor->constraints.push_back(constraints.size());
  worklist.push_back(constraints.size());
  constraints.push_back({std::move(rule), std::move(members)});
}

Grouping Propagator::getGrouping(const Tensor &tensor, size_t dim,
                                 FactorDim use) const {
  return {mesh, cast<ShapedType>(tensor.type).getDimSize(dim), use.groupSize};
}

/// The first split that each factor has on some tensor, or null.
Splits Propagator::chooseFactorSplits(const Constraint &constraint) const {
  const ShardingRule &rule = constraint.rule;
  Splits chosen(rule.factors.size()), parallel;
  SmallVector<bool> isWrittenWhole(rule.factors.size());
  for (auto [tensor, uses] :
       llvm::zip_equal(constraint.tensors, rule.tensors)) {
    for (auto [dim, use, split] : llvm::enumerate(uses, tensor->splits)) {
      Factor::Kind kind = rule.factors[use.factor].kind;
      isWrittenWhole[use.factor] |= !split.isSplit() && !split.isOpen();
      // As in partitioning, an axis serves one parallel factor.
      if (!split.isSplit() || chosen[use.factor] || kind == Factor::Whole ||
          (kind == Factor::Parallel && usesAxisOf(parallel, split)))
        continue;
      chosen[use.factor] = getGrouping(*tensor, dim, use).getMemberSplit(split);
      if (kind == Factor::Parallel)
        parallel.push_back(split);
    }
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

void Propagator::apply(const Constraint &constraint) {
  Splits chosen = chooseFactorSplits(constraint);
  for (auto [tensor, uses] :
       llvm::zip_equal(constraint.tensors, constraint.rule.tensors)) {
    for (auto [dim, use] : llvm::enumerate(uses)) {
      SplitAttr split = chosen[use.factor];
      if (!split || !tensor->splits[dim].isOpen() ||
          usesAxisOf(tensor->splits, split))
        continue;
      split = getGrouping(*tensor, dim, use).getGroupSplit(split);
      if (!split)
        continue;
      tensor->splits[dim] = split;
      llvm::append_range(worklist, tensor->constraints);
    }
  }
}

void Propagator::solve() {
  for (; !worklist.empty(); worklist.pop_front())
    apply(constraints[worklist.front()]);
}

ShardingAttr Propagator::close(const Tensor &tensor) const {
  MLIRContext *context = tensor.type.getContext();
  Splits splits = tensor.splits;
  llvm::replace(splits, SplitAttr::getOpen(context),
                SplitAttr::getWhole(context));
  return ShardingAttr::get(context, mesh.getSymbol(), splits);
}

void Propagator::annotate() {
  for (BlockArgument argument : function.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      function.setArgAttr(argument.getArgNumber(), AttnDialect::kSharding,
                          close(*getTensor(argument)));
  for (auto [index, result] : llvm::enumerate(results))
    if (isa<RankedTensorType>(result->type))
      function.setResultAttr(index, AttnDialect::kSharding, close(*result));

  function.walk([&](ShardableOpInterface op) {
    writeShardings(op, llvm::map_to_vector(op->getResults(), [&](Value value) {
                     return Attribute(close(*getTensor(value)));
                   }));
  });
}

namespace {
struct PropagateShardingPass
    : attn::impl::PropagateShardingPassBase<PropagateShardingPass> {
  void runOnOperation() override {
    getOperation().walk([](func::FuncOp function) {
      Mesh mesh = Mesh::of(function);
      if (!mesh.getSymbol() || !needsPartitioning(function))
        return;
      Propagator propagator(mesh, function);
      propagator.solve();
      propagator.annotate();
    });
  }
};
} // namespace
