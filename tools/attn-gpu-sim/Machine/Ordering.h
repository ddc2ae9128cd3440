//===- Ordering.h - What each thread knows to be over -----------*- C++ -*-===//
//
// Vector clocks with one entry for each warp and for each source of
// asynchronous work. A warp's own entry is the time at which its lanes last
// synchronised with each other. An asynchronous entry advances only in a thread
// that waits, so to all others the work stays in flight until a barrier passes
// on the news.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_MACHINE_ORDERING_H
#define ATTN_SIM_MACHINE_ORDERING_H

#include "Machine/Kernel.h"

namespace attn::sim {

/// For each actor, the time before which its accesses are known to be over.
class Clock {
public:
  static constexpr unsigned maxMBarriers = 64;

  /// The actors. Each kind starts here, and the warps at 0.
  enum : unsigned {
    /// A warp's accesses as the async proxy sees them, after a proxy fence.
    FencedWarp = maxWarpsPerBlock,
    /// The bulk copies of a warp that read shared memory.
    BulkStores = FencedWarp + maxWarpsPerBlock,
    /// The wgmma of a warpgroup, or the tcgen05.mma of a thread.
    Wgmma = BulkStores + maxWarpsPerBlock,
    /// The copies that signal one mbarrier.
    MBarrier = Wgmma + maxWarpsPerBlock / warpsPerGroup,
    Actors = MBarrier + maxMBarriers
  };

  uint32_t &operator[](unsigned actor) { return times[actor]; }
  uint32_t operator[](unsigned actor) const { return times[actor]; }

  void fill(uint32_t time) { times.fill(time); }
  /// Keeps what either knows.
  void unite(const Clock &other);
  /// Keeps what both know.
  void intersect(const Clock &other);

private:
  std::array<uint32_t, Actors> times = {};
};

class Ordering {
public:
  explicit Ordering(unsigned warps) : warps(warps) {}

  /// Makes barriers pass on nothing, for a block that looks for no races.
  void disable() { isEnabled = false; }

  /// Cheaper than clearing every record: all of them are now in the past.
  void startBlock();

  uint32_t getTime() const { return now; }
  /// Returns a time later than that of any access so far.
  uint32_t tick() { return ++now; }

  /// Whether all lanes of the warp know of what `actor` did at `time`.
  bool warpKnows(unsigned warp, unsigned actor, uint32_t time) const {
    return time < warps[warp].common[actor];
  }
  bool laneKnows(unsigned warp, unsigned lane, unsigned actor,
                 uint32_t time) const {
    return warps[warp].lanesAhead >> lane & 1 &&
           time < warps[warp].own[lane][actor];
  }
  /// What any of `lanes` knows. With none, it is what the whole warp knows.
  Clock getClock(unsigned warp, LaneMask lanes = 0) const;

  void synchronizeLanes(unsigned warp);
  /// Adds to `clock` all that the warp has done and `lanes` have seen.
  void release(unsigned warp, LaneMask lanes, Clock &clock);
  /// Orders what `clock` holds before all that `lanes` do next.
  void acquire(unsigned warp, LaneMask lanes, const Clock &clock);
  /// The same for what one actor did before `time`.
  void acquire(unsigned warp, LaneMask lanes, unsigned actor, uint32_t time);
  /// Shows the async proxy the accesses that `lanes` have made or seen.
  void fenceProxy(unsigned warp, LaneMask lanes);

private:
  struct WarpClocks {
    Clock common;
    /// The lanes that waited for something alone, and so have an `own` clock.
    LaneMask lanesAhead = 0;
    std::vector<Clock> own;
  };

  std::vector<WarpClocks> warps;
  uint32_t now = 0;
  bool isEnabled = true;
};

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_ORDERING_H
