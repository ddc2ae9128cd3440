//===- Ordering.cpp - What each thread knows to be over -------------------===//

#include "Machine/Ordering.h"

#include <algorithm>

namespace attn::sim {

void Clock::unite(const Clock &other) {
  for (unsigned actor = 0; actor < Actors; ++actor)
    times[actor] = std::max(times[actor], other[actor]);
}

void Clock::intersect(const Clock &other) {
  for (unsigned actor = 0; actor < Actors; ++actor)
    times[actor] = std::min(times[actor], other[actor]);
}

void Ordering::startBlock() {
  if (!isEnabled)
    return;
  tick();
  for (WarpClocks &clocks : warps) {
    clocks.common.fill(now);
    clocks.lanesAhead = 0;
  }
}

Clock Ordering::getClock(unsigned warp, LaneMask lanes) const {
  const WarpClocks &clocks = warps[warp];
  Clock clock = clocks.common;
  forEachBit(lanes & clocks.lanesAhead,
             [&](unsigned lane) { clock.unite(clocks.own[lane]); });
  return clock;
}

void Ordering::synchronizeLanes(unsigned warp) {
  if (!isEnabled)
    return;
  WarpClocks &clocks = warps[warp];
  if (clocks.lanesAhead)
    clocks.common = getClock(warp, allLanes);
  clocks.lanesAhead = 0;
  clocks.common[warp] = tick();
}

void Ordering::release(unsigned warp, LaneMask lanes, Clock &clock) {
  if (!isEnabled)
    return;
  warps[warp].common[warp] = tick();
  clock.unite(getClock(warp, lanes));
}

void Ordering::acquire(unsigned warp, LaneMask lanes, const Clock &clock) {
  if (!isEnabled)
    return;
  WarpClocks &clocks = warps[warp];
  if (lanes == allLanes)
    return clocks.common.unite(clock);
  clocks.own.resize(warpSize);
  forEachBit(lanes, [&](unsigned lane) {
    if (clocks.lanesAhead >> lane & 1)
      clocks.own[lane].unite(clock);
    else
      clocks.own[lane] = clock;
  });
  clocks.lanesAhead |= lanes;
  if (clocks.lanesAhead != allLanes)
    return;
  // Divergent lanes may have passed the same wait one after another.
  Clock shared = clocks.own[0];
  for (const Clock &own : clocks.own)
    shared.intersect(own);
  clocks.common.unite(shared);
}

void Ordering::acquire(unsigned warp, LaneMask lanes, unsigned actor,
                       uint32_t time) {
  Clock clock;
  clock[actor] = time;
  acquire(warp, lanes, clock);
}

void Ordering::fenceProxy(unsigned warp, LaneMask lanes) {
  Clock seen = getClock(warp, lanes), fenced;
  seen[warp] = tick();
  for (unsigned other = 0; other < warps.size(); ++other)
    fenced[Clock::FencedWarp + other] = seen[other];
  acquire(warp, lanes, fenced);
}

} // namespace attn::sim
