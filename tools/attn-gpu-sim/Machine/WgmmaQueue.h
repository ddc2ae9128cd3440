//===- WgmmaQueue.h - A warp's wgmma and their registers --------*- C++ -*-===//
//
// A wgmma writes its result at once, but its registers are in flight until a
// wait covers it. That is a property of the value: compilers surround inline
// assembly with copies that ptxas removes again, so a `mov` passes it on.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_WGMMAQUEUE_H
#define ATTN_SIM_MACHINE_WGMMAQUEUE_H

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

namespace attn::sim {

/// Numbers the registers that wgmma uses, and their copies.
using Watch = uint32_t;

class WgmmaQueue {
public:
  explicit WgmmaQueue(unsigned watchedRegisters) : states(watchedRegisters) {}

  void restart();
  /// Throws a Fault if a wgmma is in flight.
  void requireIdle() const;

  void fence();
  void issue(std::span<const Watch> accumulator, std::span<const Watch> left,
             unsigned line);
  /// `time` is later than that of every wgmma in the group.
  void commit(uint32_t time) { commitTimes.push_back(time); }
  /// Returns the time of the newest group that this finishes, if any.
  std::optional<uint32_t> wait(unsigned pendingGroups);

  /// The accesses of other instructions.
  void read(Watch watch, unsigned line);
  void write(Watch watch, unsigned line);
  /// Without a source, the value is a constant.
  void copy(Watch target, std::optional<Watch> source);

private:
  struct State {
    /// Groups are numbered from 1. This is the last to use the value.
    uint32_t group = 0;
    /// The values of `fences` at the last accesses by other instructions.
    uint32_t readAt = 0, writtenAt = 0;
    uint32_t wgmmaLine = 0, accessLine = 0;
    /// The size of the accumulator, or 0 for a part of A, and the place in it.
    uint8_t accumulatorSize = 0, place = 0;
    /// Whether another register holds the pending value as well.
    bool hasTwin = false;
  };

  bool isInFlight(const State &state) const {
    return state.group > finishedGroups;
  }
  void requireSettled(const State &state, const char *verb) const;
  void requireFence(const State &state, uint32_t accessedAt) const;

  std::vector<State> states;
  /// Of the groups in flight.
  std::deque<uint32_t> commitTimes;
  uint32_t finishedGroups = 0, lastUsedGroup = 0, lastLine = 0;
  uint32_t fences = 0;
  bool hasFenced = false;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_WGMMAQUEUE_H
