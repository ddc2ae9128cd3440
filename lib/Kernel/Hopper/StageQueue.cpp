//===- StageQueue.cpp - Stages that a producer fills for consumers --------===//

#include "StageQueue.h"

#include "Kernel/NVIDIA/InlinePtx.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::hopper;
using nvidia::emitPtx;

Expr hopper::electOneLane(ImplicitLocOpBuilder &builder) {
  return {builder, NVVM::ElectSyncOp::create(builder, builder.getI1Type(),
                                             /*membermask=*/Value())};
}

void hopper::initializeBarrier(Pointer barrier, int64_t arrivals) {
  emitPtx(barrier.address.getBuilder(),
          "mbarrier.init.shared::cta.b64 [$0], " + Twine(arrivals) + ";",
          barrier.address);
}

void StageQueue::initialize() {
  for (int64_t index : llvm::seq(2 * stages))
    initializeBarrier(barriers + index, index < stages ? 1 : readerWarps);
}

Expr StageQueue::getStage() const { return position.front() % getLapSize(); }

void StageQueue::advance() {
  Expr next = position.front() + 1;
  if (stages != getLapSize())
    next = select(equal(next % getLapSize(), stages),
                  next + (getLapSize() - stages), next);
  position = {next % (2 * getLapSize())};
}

void StageQueue::retreat() {
  Expr gap = select(equal(getStage(), 0),
                    getStage().like(getLapSize() - stages), getStage().like(0));
  position = {(position.front() + (2 * getLapSize() - 1) - gap) %
              (2 * getLapSize())};
}

void hopper::awaitPhase(Pointer barrier, Expr parity) {
  emitPtx(parity.getBuilder(), R"({
    .reg .pred done;
  again:
    mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;
    @!done bra again;
  })",
          {barrier.address, parity});
}

// On a new barrier, the wait for the phase before the first succeeds at once.
void StageQueue::awaitEmpty() { awaitPhase(getEmpty(), getLap() ^ 1); }

void StageQueue::awaitFull() { awaitPhase(getFull(), getLap()); }

void StageQueue::markFull() {
  emitPtx(builder, "mbarrier.arrive.shared::cta.b64 _, [$0];",
          getFull().address);
}

Pointer StageQueue::expect(int64_t bytes) {
  emitPtx(builder,
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " + Twine(bytes) +
              ";",
          getFull().address);
  return getFull();
}

void hopper::arriveAsWarp(Pointer barrier) {
  emitPtx(barrier.address.getBuilder(), R"({
    .reg .pred elected;
    elect.sync _|elected, 0xffffffff;
    @elected mbarrier.arrive.shared::cta.b64 _, [$0];
  })",
          barrier.address);
}
