//===- MBarrier.h - Barriers in shared memory -------------------*- C++ -*-===//
//
// A copy signals its barrier as late as it can: when a thread waits, and the
// phase lacks nothing else. Copies beyond those that the phase expects stay in
// flight.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_MBARRIER_H
#define ATTN_SIM_MACHINE_MBARRIER_H

#include "Machine/SharedMemory.h"

#include <deque>
#include <map>

namespace attn::sim {

class MBarrier {
public:
  MBarrier(unsigned actor, uint32_t arrivals);

  /// The entry of Clock for the copies that signal this barrier.
  unsigned getActor() const { return actor; }
  uint32_t getPhase() const { return phase; }
  /// An arriving thread adds to this first.
  Clock &getOpenClock() { return openClock; }
  /// What a successful wait learns.
  const Clock &getCompletedClock() const { return completedClock; }

  void arrive(uint32_t count);
  void expectBytes(uint32_t count);
  void addCopy(SharedMemory::Stamp stamp, uint32_t bytes);
  /// Arrives once the copies that bear `stamp` are finished. If the arrival is
  /// not `isCounted` in the initial count, it is added to the pending ones.
  void arriveLater(SharedMemory::Stamp stamp, bool isCounted);
  /// Whether the last phase to complete has this parity.
  bool test(unsigned parity);

  /// Throws a Fault if a copy has yet to signal the barrier.
  void requireIdle(const char *event) const;
  std::string describe() const;

private:
  /// The end of a copy. Without bytes it is an arrival.
  struct Signal {
    SharedMemory::Stamp stamp;
    uint32_t bytes;
  };

  void checkArrival(uint32_t count) const;
  void completeIfDue();

  unsigned actor;
  uint32_t expectedArrivals, pendingArrivals;
  /// Those of the pending arrivals that are among the signals.
  uint32_t lateArrivals = 0;
  int64_t pendingBytes = 0;
  uint32_t phase = 0;
  bool isLastPhaseSeen = true;
  std::deque<Signal> signals;
  Clock openClock, completedClock;
};

/// The mbarriers of a block, by their offset in shared memory.
class MBarrierTable {
public:
  static constexpr unsigned objectBytes = 8;

  explicit MBarrierTable(SharedMemory &memory) : memory(memory) {}

  void create(SharedMemory::Agent agent, uint32_t offset, uint32_t arrivals);
  /// Throws a Fault unless the agent can rely on a barrier being there.
  MBarrier &get(SharedMemory::Agent agent, uint32_t offset);
  void invalidate(SharedMemory::Agent agent, uint32_t offset);
  std::string describe(uint32_t offset) const;
  /// Throws a Fault if a copy is in flight.
  void finishBlock() const;
  void clear();

private:
  SharedMemory &memory;
  std::map<uint32_t, MBarrier> barriers;
  /// An offset keeps its entry of Clock when the barrier is created anew.
  std::map<uint32_t, unsigned> actors;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_MBARRIER_H
