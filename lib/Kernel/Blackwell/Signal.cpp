//===- Signal.cpp - How the roles hand over tensor memory -----------------===//

#include "Signal.h"

#include "Kernel/NVIDIA/InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::blackwell;
using hopper::StageQueue;
using nvidia::emitPtx;

void blackwell::fenceBeforeSync(ImplicitLocOpBuilder &builder) {
  emitPtx(builder, "tcgen05.fence::before_thread_sync;");
}

void blackwell::fenceAfterSync(ImplicitLocOpBuilder &builder) {
  emitPtx(builder, "tcgen05.fence::after_thread_sync;");
}

/// `elect.sync` picks the lane that has issued the products.
void blackwell::commitTo(Pointer barrier) {
  emitPtx(barrier.address.getBuilder(), R"({
    .reg .pred elected;
    elect.sync _|elected, 0xffffffff;
    @elected tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [$0];
  })",
          barrier.address);
}

Signal::Signal(TensorBlock &block, int64_t givingWarps, int64_t tiles)
    : barriers(block
                   .allocateShared(tiles * StageQueue::kBarrierBytes,
                                   StageQueue::kBarrierBytes)
                   .as(block.getBuilder().getI64Type())),
      phases{block.getInteger(0)} {
  block.keep(phases);
  when(equal(nvidia::readAfresh(block.getBuilder(), "%tid.x"), 0), [&] {
    for (int64_t tile : llvm::seq(tiles))
      hopper::initializeBarrier(barriers + tile, givingWarps);
  });
}

void Signal::give(std::optional<Expr> tile) {
  ImplicitLocOpBuilder &builder = barriers.address.getBuilder();
  fenceBeforeSync(builder);
  nvidia::synchronizeWarp(builder);
  hopper::arriveAsWarp(locate(tile));
}

void Signal::await(std::optional<Expr> tile) {
  Expr bits = phases.front(), place = tile.value_or(bits.like(0));
  hopper::awaitPhase(locate(tile), bits >> place & 1);
  phases = {bits ^ bits.like(1) << place};
  fenceAfterSync(bits.getBuilder());
}
