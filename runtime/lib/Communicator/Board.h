//===- Board.h - Watching queued work from the host -------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_COMMUNICATOR_BOARD_H
#define ATTN_RUNTIME_COMMUNICATOR_BOARD_H

#include "Communicator/Communicator.h"
#include "Device/Cuda/CudaDevice.h"

namespace attn::runtime {

/// Host memory in which a GPU notes which collective it waits for, and whether
/// it has met a peer in another call, and in which it learns of an abort.
class Board {
public:
  Board(Gpu &gpu, int64_t rank);

  /// Makes the computation follow `fence`, with a note for as long as it waits.
  void await(CudaDevice &device, const Fence &fence, const Site &site,
             bool stopsOnAbort);
  /// Whether any wait that was queued or captured so far stops on an abort.
  bool mayStopGpu() const { return hasStoppingWaits; }

  /// Queues the writing of this rank's word at `words`, and returns the
  /// messages that swap it for those of `peers`, which go after it.
  Transfer beginComparison(CudaDevice &device, uint64_t hash,
                           std::span<const int64_t> peers, Address words);
  void endComparison(CudaDevice &device, uint64_t hash, int64_t peerCount,
                     Address words);

  /// Returns "LOCATION: COLLECTIVE: " if the GPU is waiting, or else nothing.
  std::string nameWait();

  /// Must precede an abort of NCCL, after which receives yield any data.
  void noteAbort();

  /// Any thread may call these two. The second has to be called regularly.
  void throwIfMismatched() const;
  void throwIfOverdue(Seconds timeout);

private:
  static constexpr size_t slotCount = 1024;
  enum State : uint32_t { Idle, Waiting, SeenWaiting };

  struct Notes {
    uint64_t foreignWord, isAborted;
    uint32_t waits[slotCount];
  };

  /// What the host knows about one entry of `waits`.
  struct Slot {
    std::string name;
    WaitTimer timer{Seconds(0)};
  };

  size_t getSlot(const Site &site);
  uint64_t getWord(uint64_t hash) const;

  int64_t rank;
  MappedMemory memory;
  Notes *notes;
  std::atomic<bool> hasStoppingWaits = false;

  std::mutex mutex;
  std::vector<Slot> slots;
  std::map<uint64_t, size_t> slotsByHash;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_COMMUNICATOR_BOARD_H
