//===- OverlapCollectives.cpp - Work between a start and its wait ---------===//
//
// A transfer passes only as many long ops as it has halves. That hides it if it
// can be hidden at all, and keeps its buffers alive little longer. It stops
// beside a long op or another transfer, where no fused kernel is cut in two.
//
//===----------------------------------------------------------------------===//

#include "attn/Conversion/Passes.h"

#include "Accesses.h"
#include "attn/Dialect/Attn/IR/Mesh.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::attn {
#define GEN_PASS_DEF_OVERLAPCOLLECTIVESPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// A wait passes no more starts than attention has operands, since each holds
/// memory for its messages.
constexpr int64_t kMaxStartsPassed = 8;

/// Moves `start` above the last product, if it does not depend on that.
static void hoist(rt::StartExchangeOp start) {
  Accesses own(start);
  SetVector<Value> needed(llvm::from_range, start->getOperands());
  getUsedValuesDefinedAbove(start.getBoxes(), needed);
  SmallVector<Operation *> moved{start};
  for (Operation *op = start->getPrevNode(); op; op = op->getPrevNode()) {
    if (isBookkeeping(op)) {
      if (llvm::any_of(op->getResults(),
                       [&](Value result) { return needed.contains(result); })) {
        needed.insert_range(op->getOperands());
        moved.push_back(op);
      }
      continue;
    }
    if (!isa<rt::MatmulOp, rt::AwaitOp, linalg::GenericOp>(op) ||
        own.conflictsWith(Accesses(op)))
      return;
    if (!isa<rt::MatmulOp>(op))
      continue;
    for (Operation *each : llvm::reverse(moved))
      each->moveBefore(op);
    return;
  }
}

static void sink(rt::StartExchangeOp start, bool passesWork) {
  Operation *wait = *start->user_begin(), *place = wait;
  Accesses own(start);
  size_t halves = start.getKind() == ExchangeKind::AllReduce ? 2 : 1;
  SmallVector<Operation *, 2> longOps;
  int64_t starts = 0;
  for (Operation *op = wait->getNextNode();
       !op->hasTrait<OpTrait::IsTerminator>(); op = op->getNextNode()) {
    if (isBookkeeping(op))
      continue;
    if (own.conflictsWith(Accesses(op)))
      break;
    if (isa<rt::StartExchangeOp, rt::AdvanceOp, rt::AwaitOp>(op)) {
      if (isa<rt::StartExchangeOp>(op) &&
          (longOps.size() == halves || ++starts > kMaxStartsPassed))
        break;
      place = op;
      continue;
    }
    if (!passesWork || longOps.size() == halves)
      break;
    if (isLong(op))
      place = longOps.emplace_back(op);
  }
  if (place != wait)
    wait->moveAfter(place);
  if (longOps.size() == 2) {
    OpBuilder builder(longOps.front()->getNextNode());
    rt::AdvanceOp::create(builder, start.getLoc(), start);
  }
}

/// Leaves the work of `wait` to one that directly follows it.
static void joinWithNext(rt::AwaitOp wait) {
  Operation *next = wait->getNextNode();
  while (isBookkeeping(next))
    next = next->getNextNode();
  if (!isa<rt::AwaitOp>(next))
    return;
  next->insertOperands(0, wait.getTransfers());
  wait.erase();
}

namespace {
struct OverlapCollectivesPass
    : attn::impl::OverlapCollectivesPassBase<OverlapCollectivesPass> {
  void runOnOperation() override {
    bool passesWork =
        !Mesh::of(getOperation()).getFigure(AttnDialect::kMemoryLimit);
    SmallVector<rt::StartExchangeOp> starts;
    getOperation().walk([&](ExchangeOp op) {
      OpBuilder builder(op);
      rt::StartExchangeOp start = createStart(builder, op, /*flags=*/nullptr);
      rt::AwaitOp::create(builder, op.getLoc(), start.getTransfer());
      if (communicates(op))
        starts.push_back(start);
      op.erase();
    });
    if (passesWork)
      llvm::for_each(starts, hoist);
    // The last first, so that each wait finds the later ones in their places.
    for (rt::StartExchangeOp start : llvm::reverse(starts))
      sink(start, passesWork);
    getOperation().walk(joinWithNext);
  }
};
} // namespace
