//===- ExpandIndexSets.cpp - Index sets as integer arithmetic -------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "attn/Dialect/Attn/IR/SetFormulas.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn {
#define GEN_PASS_DEF_EXPANDINDEXSETSPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static Value createLevel(ImplicitLocOpBuilder &builder, IndexSet<Expr> run) {
  return RunOp::create(builder, run.start, run.block, run.stride, run.count);
}

static Value createLevel(ImplicitLocOpBuilder &builder,
                         const Intervals<Expr> &intervals) {
  SmallVector<Value> starts, counts;
  for (auto [start, count] : intervals.getAll()) {
    starts.push_back(start);
    counts.push_back(count);
  }
  return IntervalsOp::create(builder, starts, counts);
}

static Value createSet(ImplicitLocOpBuilder &builder,
                       const Positions<Expr> &positions) {
  Value set;
  for (const Positions<Expr>::Level &level : positions.getLevels()) {
    Value inner = std::visit(
        [&](const auto &each) { return createLevel(builder, each); }, level);
    set = set ? SubsetOp::create(builder, set, inner) : inner;
  }
  return set;
}

/// The value that replaces `op`, whose operands are already expanded, or null.
static Value expand(Operation *op, const Mesh &mesh) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (auto count = dyn_cast<CountOp>(op))
    return getCount(builder, count.getSet());
  if (auto position = dyn_cast<PositionOp>(op))
    return getPositions(builder, position.getSet())
        .getPosition({builder, position.getIndex()});
  if (auto neighbor = dyn_cast<NeighborOp>(op))
    return mesh.getNeighbor(
        Expr(builder, neighbor.getRank()),
        llvm::to_vector(neighbor.getAxes().getAsRange<StringAttr>()),
        Expr(builder, neighbor.getHops()));
  Documents<Expr> documents = getCallDocuments();
  SetFormula<Expr> formula = getSetFormula(op, mesh, documents);
  if (!formula || isa<RunOp, IntervalsOp, SubsetOp>(op))
    return nullptr;

  SmallVector<Expr> numbers;
  SmallVector<Positions<Expr>, 2> sets;
  for (Value operand : op->getOperands()) {
    if (operand.getType().isIndex())
      numbers.emplace_back(builder, operand);
    else
      sets.push_back(getPositions(builder, operand));
  }
  return createSet(builder,
                   formula(numbers, llvm::to_vector_of<const Positions<Expr> *>(
                                        llvm::make_pointer_range(sets))));
}

namespace {
struct ExpandIndexSetsPass
    : attn::impl::ExpandIndexSetsPassBase<ExpandIndexSetsPass> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk([&](Operation *op) -> WalkResult {
      if (failed(checkSetsAreRuns(op)))
        return failure();
      if (!isa_and_present<AttnDialect>(op->getDialect()))
        return success();
      if (Value replacement = expand(op, Mesh::of(op))) {
        op->getResult(0).replaceAllUsesWith(replacement);
        op->erase();
      }
      return success();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
