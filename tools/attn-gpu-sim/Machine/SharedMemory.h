//===- SharedMemory.h - A block's shared memory and its races ---*- C++ -*-===//
//
// Every byte remembers its last write and its last reads. An access that
// conflicts with one of them is an error unless a barrier orders the two, so a
// race is found in whichever order the warps happen to run.
//
// wgmma and bulk copies go through the async proxy. They move their bytes at
// once, and leave a mark that conflicts until a wait is known to cover it.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_SHAREDMEMORY_H
#define ATTN_SIM_MACHINE_SHAREDMEMORY_H

#include "Machine/Ordering.h"

#include <cstddef>
#include <memory>

namespace attn::sim {

class SharedMemory {
public:
  /// Not zero, so that a null pointer faults.
  static constexpr uint32_t firstAddress = 1024;

  /// The unit of the async proxy.
  static constexpr unsigned granuleBytes = 16;

  /// Who makes an access.
  struct Agent {
    uint32_t line : 20;
    uint32_t warp : 5;
    uint32_t lane : 5;
    /// The warp acts as one, as in ldmatrix; `lane` only gave the address.
    uint32_t isCollective : 1 = false;
    /// Stands for unordered reads by several lanes of the warp.
    uint32_t hasCompany : 1 = false;
  };

  /// The mark of an asynchronous access.
  struct Stamp {
    uint32_t time;
    uint32_t line : 20;
    /// An entry of Clock.
    uint32_t actor : 12;
  };

  /// An instruction that goes through the async proxy.
  struct AsyncAgent {
    Stamp stamp;
    Agent issuer;
    /// What is known to be over when it starts.
    Clock clock;
  };

  SharedMemory(unsigned size, Ordering &ordering);

  /// Poisons the memory and forgets the past.
  void startBlock();

  unsigned getSize() const { return bytes.size(); }

  /// In all of these, `size` is a power of two and the range is valid and
  /// aligned to it. They throw a Fault on a race.
  const std::byte *read(Agent agent, uint32_t offset, unsigned size);
  void write(Agent agent, uint32_t offset, unsigned size,
             const std::byte *data);
  std::byte *updateAtomically(Agent agent, uint32_t offset, unsigned size);
  /// Until the copy is finished, any other access to its bytes is a race.
  void startCopy(Agent agent, uint32_t offset, unsigned size,
                 const std::byte *data);
  void finishCopy(Agent agent, uint32_t offset, unsigned size);

  /// Leaves it to an mbarrier to tell when the copy is finished.
  void handOverCopy(Stamp stamp, uint32_t offset, unsigned size);

  /// Both access one granule.
  const std::byte *readAsync(const AsyncAgent &agent, uint32_t offset);
  void writeAsync(const AsyncAgent &agent, uint32_t offset,
                  const std::byte *data);

  /// What a message says that the kernel's products are awaited by.
  const char *productWait = "wgmma";

private:
  static constexpr uint32_t inFlight = UINT32_MAX;
  static constexpr uint8_t wholeGranuleShift = 4;

  struct Access {
    uint32_t time;
    Agent agent;
  };

  /// The history of some bytes that were always accessed together.
  struct Cell {
    Access write;
    Access read;
    /// The last read by another warp than that of `read`.
    Access otherRead;
    /// The warps that stored the present value without order between them.
    uint32_t twinWriters;
    bool isAtomic;
    /// By cp.async, which compilers follow with no proxy fence.
    bool isCopied;
  };

  /// The asynchronous history of a granule.
  struct AsyncCell {
    Stamp write;
    /// The wgmma of four warpgroups, and then a bulk copy.
    std::array<Stamp, 5> reads;
  };

  static bool isInProgramOrder(const Access &earlier, Agent agent) {
    if (earlier.time == inFlight || earlier.agent.warp != agent.warp ||
        earlier.agent.hasCompany)
      return false;
    return earlier.agent.isCollective ||
           (!agent.isCollective && earlier.agent.lane == agent.lane);
  }
  bool knows(Agent agent, unsigned actor, uint32_t time) const {
    return ordering.warpKnows(agent.warp, actor, time) ||
           (!agent.isCollective &&
            ordering.laneKnows(agent.warp, agent.lane, actor, time));
  }
  [[noreturn]] static void reportRace(const Access &earlier,
                                      const char *earlierVerb, Agent agent,
                                      const char *verb, uint32_t offset);

  [[noreturn]] void reportInFlight(Stamp stamp, unsigned lane, bool isWrite,
                                   uint32_t offset) const;

  AsyncCell &getAsyncCell(uint32_t offset);
  void requireAsyncOrder(Agent agent, uint32_t offset, bool isWrite) const;
  void requireOrderBeforeAsync(const AsyncAgent &agent, uint32_t offset,
                               bool isWrite);

  bool precedes(const Access &earlier, Agent agent) const;
  void requireOrder(const Access &earlier, const char *earlierVerb, Agent agent,
                    const char *verb, uint32_t offset) const;
  void requireOrderAfterReads(const Cell &cell, Agent agent,
                              uint32_t offset) const;
  void store(Access access, uint32_t offset, unsigned size,
             const std::byte *data);

  Cell &getCell(unsigned granule, unsigned part) {
    return cells[part * cellShifts.size() + granule];
  }
  void split(unsigned granule, unsigned shift);
  template <typename Visit>
  void forEachCell(uint32_t offset, unsigned size, Visit visit);

  std::vector<std::byte> bytes;
  /// A granule has one cell until narrower accesses split it. This is the
  /// logarithm of the bytes in each of its cells.
  std::vector<uint8_t> cellShifts;
  std::vector<Cell> cells;
  /// Empty until the first asynchronous access.
  std::vector<AsyncCell> asyncCells;
  Ordering &ordering;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_SHAREDMEMORY_H
