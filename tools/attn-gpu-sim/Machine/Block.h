//===- Block.h - Schedules the warps of a thread block ----------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_BLOCK_H
#define ATTN_SIM_MACHINE_BLOCK_H

#include "Machine/Launch.h"
#include "Machine/MBarrier.h"
#include "Machine/RegisterPool.h"
#include "Machine/SharedMemory.h"
#include "Machine/TensorMemory.h"
#include "Machine/Warp.h"
#include "Support/Fault.h"

namespace attn::sim {

/// Runs one block after another, and keeps its storage between them.
class Block {
public:
  explicit Block(const Launch &launch);
  Block(const Block &) = delete;
  virtual ~Block() = default;

  virtual void run(uint64_t linearIndex);
  Dim3 getIndex() const { return index; }

  struct Arrival {
    unsigned barrier;
    /// Nothing stands for all that have not exited.
    std::optional<unsigned> threads;
    bool waits;
    Votes votes;
  };
  void arrive(Warp &warp, const Arrival &arrival);
  /// Holds the warp until its warpgroup is at the same instruction. The last to
  /// come gets all four warps, and the others none. It orders no accesses.
  std::span<Warp> gatherWarpgroup(Warp &warp);
  /// To be called after anything that a polling warp may be waiting for.
  void noteProgress();

  /// Both count one execution of the warp's current instruction, in which each
  /// of `lanes` accesses `size` bytes.
  void countSharedAccess(const Warp &warp, LaneMask lanes,
                         const PerLane<uint32_t> &offsets, unsigned size);
  void countGlobalAccess(LaneMask lanes, const PerLane<uint64_t> &addresses);
  void countGlobalRange(uint64_t address, unsigned size);
  /// In units of m16n8k16.
  void countTensorCoreOperations(unsigned count) {
    statistics.tensorCoreOperations += count;
  }
  KernelStatistics getStatistics() const;

  const Launch &launch;
  Ordering ordering;
  SharedMemory shared;
  /// If there is any, loads and stores use it in place of `shared`, unchecked.
  std::vector<std::byte> plainShared;
  MBarrierTable mbarriers;
  TensorMemory tensorMemory;
  RegisterPool registerPool;
  std::vector<std::byte> parameters;

private:
  struct Barrier {
    /// Masks of warps.
    uint32_t arrived = 0, waiting = 0;
    std::optional<unsigned> threads;
    Votes votes;
    Clock clock = {};
  };

  void runTurn(Warp &warp);
  void finish();
  bool wakePollingWarps();
  std::string describeWait(const Warp &warp) const;
  void openIfComplete(Barrier &barrier);
  [[noreturn]] void reportDeadlock();
  [[noreturn]] void locateAndThrow(const Warp &warp, const Fault &fault) const;

  Dim3 index = {};
  std::vector<Warp> warps;
  uint32_t liveWarps = 0;
  std::array<Barrier, barriersPerBlock> barriers;
  /// What the warps that have exited did.
  Clock exitClock;
  /// The warps that wait for the rest of their warpgroup.
  uint32_t gatheringWarps = 0;
  /// How often only polling warps were left since the last progress.
  unsigned idleRounds = 0;

  KernelStatistics statistics;
  /// For each instruction.
  std::vector<SharedAccessCounts> sharedAccesses;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_BLOCK_H
