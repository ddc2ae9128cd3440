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

void StageQueue::initialize(int64_t consumerWarps) {
  for (int64_t index : llvm::seq(2 * stages))
    emitPtx(builder,
            "mbarrier.init.shared::cta.b64 [$0], " +
                Twine(index < stages ? 1 : consumerWarps) + ";",
            (barriers + index).address);
}

Expr StageQueue::getStage() const { return position.front() % getLapSize(); }

void StageQueue::advance() {
  Expr next = position.front() + 1;
  if (stages != getLapSize())
    next = select(equal(next % getLapSize(), stages),
                  next + (getLapSize() - stages), next);
  position = {next % (2 * getLapSize())};
}

static void awaitPhase(Pointer barrier, Expr parity) {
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

void StageQueue::markEmpty() {
  emitPtx(builder, R"({
    .reg .pred elected;
    elect.sync _|elected, 0xffffffff;
    @elected mbarrier.arrive.shared::cta.b64 _, [$0];
  })",
          getEmpty().address);
}
