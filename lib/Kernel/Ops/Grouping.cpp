//===- Grouping.cpp - Which ops around attention share a launch -----------===//
//
// One walk through a block keeps some nests open, which are independent of each
// other. An op joins those that it depends on into one, if that is a nest too.
// Otherwise they are closed first. A closed nest runs in the place of its last
// op, so its other ops move down, past views, allocations and products.
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"

#include "NestLaunch.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::attn;

static bool touches(Operation *op, Value buffer) {
  auto overlaps = [&](Value other) { return rt::mayOverlap(buffer, other); };
  return llvm::any_of(op->getOperands(), overlaps) ||
         llvm::any_of(getTables(op), overlaps);
}

static bool writesOperandOf(Operation *writer, Operation *other) {
  return llvm::any_of(cast<DestinationStyleOpInterface>(writer).getDpsInits(),
                      [&](Value buffer) { return touches(other, buffer); });
}

/// At least as many words as `op` adds to the parameters of a kernel.
static int64_t countParameters(linalg::GenericOp op) {
  auto count = [](Value value) {
    auto buffer = dyn_cast<MemRefType>(value.getType());
    return 1 + (buffer ? buffer.getRank() : 0);
  };
  // An assertion takes two for each level that computes it.
  constexpr int64_t kForAssertion = 16;
  int64_t words = 0;
  for (Value buffer : op->getOperands())
    words += count(buffer);
  for (Operation &inner : *op.getBlock()) {
    words += isa<cf::AssertOp>(inner) ? kForAssertion : 0;
    for (Value value : inner.getOperands())
      if (value.getParentBlock() != op.getBlock() &&
          !value.getDefiningOp<arith::ConstantOp>())
        words += 2 * count(value);
  }
  return words;
}

namespace {
/// Nests that run as one launch, in the place of `last`.
struct Group {
  SmallVector<Nest, 0> nests;
  Operation *last;
};

class Grouper {
public:
  explicit Grouper(const Backend &backend)
      : sharesLaunches(backend.hasCostlyLaunches()) {}

  /// Changes nothing but the place of deallocations.
  SmallVector<Group, 0> run(Block &block);

private:
  struct OpenNest {
    bool mustPrecede(Operation *op) const {
      return llvm::any_of(nest.steps, [&](const Nest::Step &step) {
        return writesOperandOf(step.op, op) || writesOperandOf(op, step.op);
      });
    }

    Nest nest;
    int64_t parameters;
    /// Those of its buffers that the walk has passed.
    SmallVector<Operation *> deallocations;
  };

  LogicalResult join(linalg::GenericOp op);
  void close(function_ref<bool(const OpenNest &)> isChosen);
  void closeAll() {
    close([](const OpenNest &) { return true; });
  }
  void add(linalg::GenericOp op);
  void visit(Operation *op);

  bool sharesLaunches;
  SmallVector<OpenNest, 0> open;
  SmallVector<Group, 0> groups;
  /// For each deallocation that is too early, the op that it must follow.
  llvm::MapVector<Operation *, Operation *> delays;
};
} // namespace

LogicalResult Grouper::join(linalg::GenericOp op) {
  // Well within a GPU's limit. It also bounds the work for each op.
  constexpr int64_t kMaxParameters = 320;
  OpenNest joined{Nest(), countParameters(op), {}};
  SmallVector<linalg::GenericOp> ops;
  int64_t parameters = joined.parameters;
  for (const OpenNest &each : open) {
    parameters += each.parameters;
    if (!each.mustPrecede(op))
      continue;
    joined.parameters += each.parameters;
    llvm::append_range(joined.deallocations, each.deallocations);
    for (const Nest::Step &step : each.nest.steps)
      ops.push_back(step.op);
  }
  ops.push_back(op);
  std::optional<Nest> nest = Nest::of(ops);
  if (!nest || (!open.empty() && parameters > kMaxParameters))
    return failure();
  joined.nest = std::move(*nest);
  llvm::erase_if(open,
                 [&](const OpenNest &each) { return each.mustPrecede(op); });
  open.push_back(std::move(joined));
  return success();
}

void Grouper::close(function_ref<bool(const OpenNest &)> isChosen) {
  SmallVector<OpenNest, 0> chosen;
  for (OpenNest &each : std::exchange(open, {}))
    (isChosen(each) ? chosen : open).push_back(std::move(each));
  for (OpenNest &each : chosen) {
    // Nests are in the order of their last ops.
    Operation *last =
        (sharesLaunches ? chosen.back() : each).nest.steps.back().op;
    for (Operation *deallocation : each.deallocations)
      if (delays.lookup(deallocation)
              ? delays[deallocation]->isBeforeInBlock(last)
              : deallocation->isBeforeInBlock(last))
        delays[deallocation] = last;
    if (groups.empty() || groups.back().last != last)
      groups.push_back({{}, last});
    groups.back().nests.push_back(std::move(each.nest));
  }
}

void Grouper::add(linalg::GenericOp op) {
  if (succeeded(join(op)))
    return;
  // A reduction can only start a nest together with the fill of its result.
  close([](const OpenNest &each) {
    linalg::GenericOp last = each.nest.steps.back().op;
    return each.nest.steps.size() > 1 || last.getNumDpsInputs() != 0;
  });
  if (succeeded(join(op)))
    return;
  closeAll();
  std::ignore = join(op);
}

void Grouper::visit(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op);
      generic && generic.hasPureBufferSemantics())
    return add(generic);
  if (auto deallocation = dyn_cast<memref::DeallocOp>(op)) {
    for (OpenNest &each : open)
      if (llvm::any_of(each.nest.steps, [&](const Nest::Step &step) {
            return touches(step.op, deallocation.getMemref());
          }))
        each.deallocations.push_back(op);
  } else if (auto product = dyn_cast<rt::MatmulOp>(op);
             product && product.hasPureBufferSemantics()) {
    auto isNeeded = [&](const OpenNest &each) { return each.mustPrecede(op); };
    if (sharesLaunches && llvm::any_of(open, isNeeded))
      return closeAll();
    close(isNeeded);
  } else if (!open.empty() && !isa<memref::AllocOp, CheckOp>(op) &&
             !isMemoryEffectFree(op)) {
    closeAll();
  }
}

SmallVector<Group, 0> Grouper::run(Block &block) {
  for (Operation &op : block)
    visit(&op);
  closeAll();
  for (auto [deallocation, last] : delays)
    deallocation->moveAfter(last);
  return std::move(groups);
}

static void erase(const Nest &nest) {
  auto temporaries =
      llvm::filter_to_vector(nest.places, [&](const Nest::Place &place) {
        return nest.isTemporary(place);
      });
  for (const Nest::Step &step : nest.steps)
    step.op->erase();
  for (const Nest::Place &place : temporaries) {
    while (!place.buffer.use_empty())
      place.buffer.user_begin()->erase();
    place.buffer.getDefiningOp()->erase();
  }
}

void attn::replaceNests(KernelModule &kernels, ModuleOp module) {
  SetVector<Block *> blocks;
  module.walk([&](linalg::GenericOp op) { blocks.insert(op->getBlock()); });
  for (Block *block : blocks) {
    for (const Group &group : Grouper(kernels.getBackend()).run(*block)) {
      ImplicitLocOpBuilder host(group.last->getLoc(), group.last);
      launchNests(kernels, host, group.nests);
      llvm::for_each(group.nests, ::erase);
    }
  }
}
