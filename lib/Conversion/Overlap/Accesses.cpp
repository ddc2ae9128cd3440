//===- Accesses.cpp - Which ops may change places with a transfer ---------===//

#include "Accesses.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::attn;

Accesses::Accesses(Operation *op) {
  if (!isa<rt::AwaitOp, rt::AdvanceOp>(op)) {
    op->walk([&](Operation *inner) { add(inner); });
    return;
  }
  for (Value transfer : op->getOperands())
    if (auto start = transfer.getDefiningOp<rt::StartExchangeOp>())
      add(start);
}

void Accesses::add(Operation *op) {
  if (isBookkeeping(op))
    return;
  auto filling = dyn_cast<DestinationStyleOpInterface>(op);
  for (OpOperand &operand : op->getOpOperands()) {
    if (!rt::isDeviceBuffer(operand.get().getType()))
      continue;
    bool isSource = isa<rt::StartExchangeOp, memref::CopyOp>(op) &&
                    operand.getOperandNumber() == 0;
    bool isRead = filling ? filling.isDpsInput(&operand)
                          : isSource || isa<StartOp, memref::LoadOp>(op);
    (isRead ? read : written).push_back(operand.get());
  }
}

bool Accesses::touches(Value buffer) const {
  return llvm::any_of(llvm::concat<const Value>(read, written),
                      [&](Value own) { return rt::mayOverlap(own, buffer); });
}

bool Accesses::conflictsWith(const Accesses &other) const {
  return llvm::any_of(written, [&](Value own) { return other.touches(own); }) ||
         llvm::any_of(other.written,
                      [&](Value theirs) { return touches(theirs); });
}

bool attn::isBookkeeping(Operation *op) {
  return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
         (isa<memref::AllocOp>(op) || isMemoryEffectFree(op));
}

bool attn::isLong(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return isa<rt::MatmulOp, LocalAttentionOpInterface>(inner)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

rt::StartExchangeOp attn::createStart(OpBuilder &builder, ExchangeOp op,
                                      Value flags) {
  auto start = rt::StartExchangeOp::create(
      builder, op.getLoc(), builder.getType<TransferType>(), op.getSource(),
      op.getDestination(), flags, op.getAxes(), op.getKind(), op.getSum());
  IRMapping mapping;
  op.getBoxes().cloneInto(&start.getBoxes(), mapping);
  Operation *yield = &start.getBoxes().front().back();
  OpBuilder inside(yield);
  rt::BoxesOp::create(inside, op.getLoc(), yield->getOperands());
  yield->erase();
  return start;
}
