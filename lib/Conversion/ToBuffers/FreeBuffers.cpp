//===- FreeBuffers.cpp - Frees each buffer after its last use -------------===//
//
// Loops yield the buffers that they were given and branches yield none, so a
// buffer never outlives the block that makes it. Upstream's deallocation does
// not assume that, and takes time and memory quadratic in a block's buffers.
//
//===----------------------------------------------------------------------===//

#include "attn/Conversion/Passes.h"

#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn {
#define GEN_PASS_DEF_FREEBUFFERSPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static auto getBuffers(ValueRange values) {
  return llvm::make_filter_range(
      values, [](Value value) { return isa<MemRefType>(value.getType()); });
}

/// The last op of its block that uses `buffer` or what may be a view of it.
static FailureOr<Operation *> findLastUse(Value buffer) {
  Operation *last = buffer.getDefiningOp();
  auto note = [&](Operation *user) {
    Operation *inBlock = last->getBlock()->findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(inBlock))
      last = inBlock;
  };
  SetVector<Value> views;
  views.insert(buffer);
  for (size_t next = 0; next < views.size(); ++next) {
    for (OpOperand &use : views[next].getUses()) {
      Operation *user = use.getOwner();
      if (user->hasTrait<OpTrait::IsTerminator>())
        return user->emitOpError("cannot pass on a buffer that it was not "
                                 "given; for attn.wait, pass on the transfer");
      if (auto loop = dyn_cast<scf::ForOp>(user))
        views.insert(loop.getTiedLoopResult(&use));
      else
        views.insert_range(getBuffers(user->getResults()));
      note(user);
      // A loop that passes on an exchange also awaits it.
      if (isa<rt::StartExchangeOp>(user))
        llvm::for_each(user->getUsers(), note);
    }
  }
  return last;
}

namespace {
struct FreeBuffersPass : attn::impl::FreeBuffersPassBase<FreeBuffersPass> {
  void runOnOperation() override {
    SmallVector<std::pair<Value, Operation *>> lastUses;
    WalkResult result = getOperation().walk([&](Operation *op) {
      if (!isa<memref::AllocOp, WaitOp>(op))
        return WalkResult::advance();
      for (Value buffer : getBuffers(op->getResults())) {
        FailureOr<Operation *> last = findLastUse(buffer);
        if (failed(last))
          return WalkResult::interrupt();
        lastUses.emplace_back(buffer, *last);
      }
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    // Only now, since a new op can make its block number all its ops again.
    for (auto [buffer, last] : lastUses) {
      OpBuilder builder(last->getNextNode());
      memref::DeallocOp::create(builder, buffer.getLoc(), buffer);
    }
  }
};
} // namespace
