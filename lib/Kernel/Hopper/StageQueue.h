//===- StageQueue.h - Stages that a producer fills for consumers ----------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_STAGEQUEUE_H
#define ATTN_LIB_KERNEL_HOPPER_STAGEQUEUE_H

#include "Kernel/Core/Memory.h"
#include "attn/Support/Control.h"

namespace mlir::attn::hopper {

/// True in one lane of the warp. ptxas then knows that a single thread runs.
Expr electOneLane(ImplicitLocOpBuilder &builder);

/// \name An `mbarrier`
/// @{
void initializeBarrier(Pointer barrier, int64_t arrivals);
void awaitPhase(Pointer barrier, Expr parity);
/// One lane arrives for its whole warp.
void arriveAsWarp(Pointer barrier);
/// @}

/// Two `mbarrier`s for each stage of a buffer, one for "full" and one for
/// "empty". Every thread has its own position, and all go round in one order.
class StageQueue {
public:
  static constexpr int64_t kBarrierBytes = 8;

  /// It has one stage until the block deals out its memory.
  StageQueue(ImplicitLocOpBuilder &builder, int64_t maxStages,
             int64_t readerWarps)
      : maxStages(maxStages), readerWarps(readerWarps), builder(builder),
        position{Expr::constant(builder, builder.getI32Type(), 0)} {}

  int64_t stages = 1, maxStages, readerWarps, stageBytes = 0;

  int64_t getBarrierBytes() const { return 2 * stages * kBarrierBytes; }
  void placeBuffer(Pointer memory) { buffer = memory; }
  void placeBarriers(Pointer memory) {
    barriers = memory.as(builder.getI64Type());
  }
  /// The bytes of the stage at this thread's position.
  Pointer getBuffer() const { return buffer + getStage() * stageBytes; }
  /// For one thread to run, before any uses the queue.
  void initialize();

  SmallVectorImpl<Expr> &getPosition() { return position; }
  Expr getStage() const;
  void advance();
  void retreat();

  /// \name For the producer
  /// @{
  void awaitEmpty();
  void markFull();
  /// The stage becomes full when copies have brought this many bytes to the
  /// barrier that is returned.
  Pointer expect(int64_t bytes);
  /// @}

  /// \name For whole warps of consumers
  /// @{
  void awaitFull();
  void markEmpty() { arriveAsWarp(getEmpty()); }
  /// @}

  Pointer getFull() const { return barriers + getStage(); }
  Pointer getEmpty() const { return getFull() + stages; }

private:
  Expr getLap() const { return position.front() / getLapSize(); }
  /// A power of two, so that a position has the lap as a bit.
  int64_t getLapSize() const { return llvm::PowerOf2Ceil(stages); }

  ImplicitLocOpBuilder &builder;
  /// Counts two laps, because a barrier's phases alternate.
  SmallVector<Expr, 1> position;
  Pointer buffer, barriers;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_STAGEQUEUE_H
