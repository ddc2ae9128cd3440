//===- Warp.h - Thirty-two threads that execute together --------*- C++ -*-===//
//
// Lanes that take different branches form separate paths. The path that is
// furthest back in the code runs, and paths merge where they meet. At an
// instruction that needs other lanes, a path waits for them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_WARP_H
#define ATTN_SIM_MACHINE_WARP_H

#include "Machine/BulkStoreQueue.h"
#include "Machine/Kernel.h"
#include "Machine/SharedMemory.h"
#include "Machine/WgmmaQueue.h"

#include <cstddef>
#include <span>

namespace attn::sim {

class Block;

/// The cp.async copies that a warp's threads have not waited for.
class CopyQueue {
public:
  struct Copy {
    LaneMask lanes;
    unsigned size;
    SharedMemory::Agent agent;
    PerLane<uint32_t> offsets;
    PerLane<uint32_t> groups;
  };

  void add(SharedMemory::Agent agent, LaneMask lanes, unsigned size,
           const PerLane<uint32_t> &offsets) {
    copies.push_back({lanes, size, agent, offsets, openGroups});
  }
  void commit(LaneMask lanes);
  /// Finishes all committed groups but the `pendingGroups` newest.
  void wait(SharedMemory &memory, LaneMask lanes, unsigned pendingGroups);
  /// Leaves all copies of the lane to an mbarrier.
  void handOver(SharedMemory &memory, unsigned lane, SharedMemory::Stamp stamp);

private:
  std::vector<Copy> copies;
  PerLane<uint32_t> openGroups = {};
};

/// The threads at a barrier whose predicate was true, and all of them.
struct Votes {
  unsigned yes = 0, all = 0;
};

class Warp {
public:
  /// A Blocked warp is at a barrier or a wgmma. A Polling one tests something
  /// that has yet to happen, and rests until it may have.
  enum class State { Ready, Running, Blocked, Polling, Finished };

  Warp(Block &block, unsigned index);

  /// Returns to the start of the kernel, as part of the block's new position.
  void restart();
  /// Executes until the warp finishes, blocks or has used up its turn.
  void run();

  Block &getBlock() const { return block; }
  unsigned getIndex() const { return index; }
  State getState() const { return state; }
  void setState(State next) { state = next; }
  /// The instruction that is executing, or else the last one that was.
  unsigned getPosition() const { return position; }
  unsigned getLine() const { return kernel.code[position].line; }
  LaneMask getActiveLanes() const { return path.lanes; }
  /// Adds the lanes that have exited, and so need to learn nothing.
  LaneMask withExitedLanes(LaneMask lanes) const { return lanes | ~liveLanes; }
  SharedMemory::Agent getAgent(unsigned lane = 0) const {
    return {getLine(), index, lane};
  }

  template <typename T>
  T *getLanes(Slot slot) {
    return reinterpret_cast<T *>(
        reinterpret_cast<std::byte *>(registers.data()) + slot);
  }
  LaneMask &getPredicate(Slot slot) { return *getLanes<LaneMask>(slot); }

  template <typename T>
  void setLanes(Slot slot, LaneMask lanes, const PerLane<T> &values) {
    T *target = getLanes<T>(slot);
    if (lanes == allLanes)
      *reinterpret_cast<PerLane<T> *>(target) = values;
    else
      forEachBit(lanes, [&](unsigned lane) { target[lane] = values[lane]; });
  }
  template <typename T>
  void broadcast(Slot slot, LaneMask lanes, T value) {
    PerLane<T> values;
    values.fill(value);
    setLanes(slot, lanes, values);
  }
  void setPredicate(Slot slot, LaneMask lanes, LaneMask value) {
    getPredicate(slot) = (getPredicate(slot) & ~lanes) | (value & lanes);
  }

  std::span<std::byte> getLocalMemory(unsigned lane) {
    return std::span(localMemory)
        .subspan(lane * kernel.localBytes, kernel.localBytes);
  }

  void branch(LaneMask lanes, unsigned label);
  void exit(LaneMask lanes);
  /// Lets other warps run, and then the other paths of this one.
  void yield();
  /// The same, and executes the current instruction again.
  void retryLater();

  /// Returns whether all `members` that have not exited are executing the
  /// current instruction. If not, it will be executed again once they are.
  bool converge(LaneMask lanes, LaneMask members = allLanes) {
    return !(members & liveLanes & ~lanes) ||
           waitFor(members & liveLanes & ~lanes);
  }
  /// The same, with each lane's member mask in a slot.
  bool convergeMembers(LaneMask lanes, Slot members);
  /// The same, for instructions that are undefined with fewer than 32 lanes.
  bool convergeFully(LaneMask lanes);

  CopyQueue copies;
  BulkStoreQueue bulkStores;
  WgmmaQueue wgmma;
  /// The offset of the mbarrier at which the warp is polling, if it is at one.
  std::optional<uint32_t> polledMBarrier;
  /// At the barrier that the warp last passed.
  Votes barrierVotes;

private:
  struct Path {
    unsigned next;
    LaneMask lanes;
    bool isWaiting = false;
    /// Keeps a path that spins from starving the others.
    unsigned yields = 0;
  };
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  void setSpecialRegisters(bool dependsOnBlock);
  bool waitFor(LaneMask missing);
  void choosePath();

  Block &block;
  const Kernel &kernel;
  unsigned index;
  std::vector<CacheLine> registers;
  std::vector<std::byte> localMemory;

  State state = State::Finished;
  Path path = {};
  std::vector<Path> otherPaths;
  LaneMask liveLanes = 0;
  unsigned position = 0;
  unsigned iterationsLeft = 0;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_WARP_H
