//===- FreeReceived.cpp - Frees the buffers that transfers bring ----------===//

#include "attn/Conversion/Passes.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn {
#define GEN_PASS_DEF_FREERECEIVEDPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// Moves `last` on to the last op of its block that uses `buffer` or a view.
static LogicalResult findLastUse(Value buffer, Operation *&last) {
  for (Operation *user : buffer.getUsers()) {
    if (isa<ViewLikeOpInterface>(user)) {
      if (failed(findLastUse(user->getResult(0), last)))
        return failure();
    } else if (user->hasTrait<OpTrait::IsTerminator>() ||
               llvm::any_of(user->getResultTypes(),
                            llvm::IsaPred<MemRefType>)) {
      return user->emitOpError(
          "cannot pass on what attn.wait has received; pass on the transfer");
    }
    Operation *inBlock = last->getBlock()->findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(inBlock))
      last = inBlock;
  }
  return success();
}

namespace {
struct FreeReceivedPass : attn::impl::FreeReceivedPassBase<FreeReceivedPass> {
  void runOnOperation() override {
    getOperation().walk([&](WaitOp op) {
      for (Value buffer :
           llvm::make_filter_range(op.getReceived(), [](Value value) {
             return isa<MemRefType>(value.getType());
           })) {
        Operation *last = op;
        if (failed(findLastUse(buffer, last)))
          return signalPassFailure();
        OpBuilder builder(last->getNextNode());
        memref::DeallocOp::create(builder, op.getLoc(), buffer);
      }
    });
  }
};
} // namespace
