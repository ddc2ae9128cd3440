//===- Block.cpp - Schedules the warps of a thread block ------------------===//

#include "Machine/Block.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace attn::sim {

/// A kernel may test an mbarrier and then do something else, so one failed test
/// is no deadlock. This many in a row, while nothing else happens, are.
static constexpr unsigned maxIdleRounds = 1000;

static unsigned countWarps(const Launch &launch) {
  return (getVolume(launch.shape.block) + warpSize - 1) / warpSize;
}

Block::Block(const Launch &launch)
    : launch(launch), ordering(countWarps(launch)),
      shared(launch.kernel.staticSharedBytes + launch.shape.dynamicSharedBytes,
             ordering),
      mbarriers(shared),
      tensorMemory(ordering, launch.kernel.fencesTensorMemory),
      parameters(launch.parameters), sharedAccesses(launch.kernel.code.size()) {
  unsigned count = countWarps(launch);
  warps.reserve(count);
  for (unsigned warp = 0; warp < count; ++warp)
    warps.emplace_back(*this, warp);
}

void Block::run(uint64_t linearIndex) {
  index = delinearize(linearIndex, launch.shape.grid);
  for (Warp &warp : warps)
    warp.restart();
  ordering.startBlock();
  shared.startBlock();
  mbarriers.clear();
  tensorMemory.startBlock();
  registerPool.restart(warps.size(), launch.kernel.registersAtLaunch);
  for (Barrier &barrier : barriers)
    if (barrier.arrived)
      barrier = {};
  gatheringWarps = idleRounds = 0;
  liveWarps = (uint64_t(1) << warps.size()) - 1;

  std::minstd_rand random(launch.seed * 0x9E3779B97F4A7C15 + linearIndex + 1);
  std::array<unsigned, maxWarpsPerBlock> order;
  std::iota(order.begin(), order.end(), 0);
  while (liveWarps) {
    std::shuffle(order.begin(), order.begin() + warps.size(), random);
    bool hasRun = false;
    for (unsigned turn = 0; turn < warps.size(); ++turn) {
      Warp &warp = warps[order[turn]];
      if (warp.getState() != Warp::State::Ready)
        continue;
      runTurn(warp);
      hasRun = true;
    }
    if (!hasRun && (++idleRounds > maxIdleRounds || !wakePollingWarps()))
      reportDeadlock();
  }
  finish();
}

void Block::finish() {
  const Warp *suspect = nullptr;
  try {
    for (Warp &warp : warps) {
      suspect = &warp;
      warp.bulkStores.finishBlock();
    }
    suspect = &warps.front();
    mbarriers.finishBlock();
    tensorMemory.finishBlock();
    registerPool.finishBlock();
  } catch (const Fault &fault) {
    locateAndThrow(*suspect, fault);
  }
}

bool Block::wakePollingWarps() {
  bool hasWoken = false;
  for (Warp &warp : warps)
    if (warp.getState() == Warp::State::Polling) {
      warp.setState(Warp::State::Ready);
      hasWoken = true;
    }
  return hasWoken;
}

void Block::noteProgress() {
  idleRounds = 0;
  wakePollingWarps();
}

std::span<Warp> Block::gatherWarpgroup(Warp &warp) {
  unsigned first = warp.getIndex() - warp.getIndex() % warpsPerGroup;
  if (first + warpsPerGroup > warps.size())
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the warpgroup has only ",
         warps.size() - first, " of its ", warpsPerGroup, " warps");
  uint32_t members = ((1u << warpsPerGroup) - 1) << first;
  forEachBit(gatheringWarps & members, [&](unsigned other) {
    if (warps[other].getPosition() != warp.getPosition())
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "warp ", other,
           " of the same warpgroup is at the wgmma on line ",
           warps[other].getLine());
  });
  if (members & ~gatheringWarps & ~(1u << warp.getIndex())) {
    gatheringWarps |= 1u << warp.getIndex();
    warp.setState(Warp::State::Blocked);
    return {};
  }
  forEachBit(gatheringWarps & members, [&](unsigned other) {
    warps[other].setState(Warp::State::Ready);
  });
  gatheringWarps &= ~members;
  return std::span(warps).subspan(first, warpsPerGroup);
}

void Block::runTurn(Warp &warp) {
  try {
    warp.run();
  } catch (const Fault &fault) {
    locateAndThrow(warp, fault);
  }
  if (warp.getState() != Warp::State::Finished)
    return;
  liveWarps &= ~(1u << warp.getIndex());
  ordering.release(warp.getIndex(), allLanes, exitClock);
  for (Barrier &barrier : barriers)
    if (barrier.arrived)
      openIfComplete(barrier);
}

void Block::arrive(Warp &warp, const Arrival &arrival) {
  if (arrival.barrier >= barriersPerBlock)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "barrier ", arrival.barrier,
         " is beyond the limit of ", barriersPerBlock - 1);
  if (arrival.threads && (*arrival.threads == 0 || *arrival.threads % warpSize))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a barrier for ", *arrival.threads,
         " threads is not for whole warps");
  Barrier &barrier = barriers[arrival.barrier];
  uint32_t bit = 1u << warp.getIndex();
  if (barrier.arrived & bit)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the warp arrives twice at barrier ",
         arrival.barrier);
  unsigned everyone = warps.size() * warpSize;
  if (barrier.arrived &&
      barrier.threads.value_or(everyone) != arrival.threads.value_or(everyone))
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "warps disagree on the thread count of barrier ", arrival.barrier);

  barrier.threads = arrival.threads;
  barrier.arrived |= bit;
  barrier.votes.yes += arrival.votes.yes;
  barrier.votes.all += arrival.votes.all;
  ordering.synchronizeLanes(warp.getIndex());
  ordering.release(warp.getIndex(), allLanes, barrier.clock);
  if (arrival.waits) {
    barrier.waiting |= bit;
    warp.setState(Warp::State::Blocked);
  }
  openIfComplete(barrier);
}

void Block::openIfComplete(Barrier &barrier) {
  if (barrier.threads
          ? std::popcount(barrier.arrived) * warpSize < *barrier.threads
          : liveWarps & ~barrier.arrived)
    return;
  forEachBit(barrier.waiting, [&](unsigned warp) {
    ordering.acquire(warp, allLanes, barrier.clock);
    if (!barrier.threads)
      ordering.acquire(warp, allLanes, exitClock);
    warps[warp].barrierVotes = barrier.votes;
    warps[warp].setState(Warp::State::Ready);
  });
  barrier = {};
}

std::string Block::describeWait(const Warp &warp) const {
  std::string line = concat(" on line ", warp.getLine());
  for (unsigned id = 0; id < barriersPerBlock; ++id)
    if (barriers[id].waiting >> warp.getIndex() & 1)
      return concat("at barrier ", id, line);
  if (gatheringWarps >> warp.getIndex() & 1)
    return "for its warpgroup" + line;
  if (warp.polledMBarrier)
    return concat(line.substr(1), " at ",
                  mbarriers.describe(*warp.polledMBarrier));
  return concat("for registers", line, ", and the pool has ",
                registerPool.getSpare(), " for each lane");
}

void Block::reportDeadlock() {
  std::string waits;
  forEachBit(liveWarps, [&](unsigned warp) {
    waits += concat("; warp ", warp, " waits ", describeWait(warps[warp]));
  });
  locateAndThrow(warps[std::countr_zero(liveWarps)],
                 {CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock" + waits});
}

void Block::locateAndThrow(const Warp &warp, const Fault &fault) const {
  // A warp that has exited has no active lane.
  unsigned thread =
      warp.getIndex() * warpSize +
      fault.lane.value_or(std::countr_zero(warp.getActiveLanes()) % warpSize);
  fail(fault.status, "kernel '", launch.kernel.name, "', PTX line ",
       warp.getLine(), " (", launch.kernel.opcodes[warp.getPosition()],
       "), block ", toString(index), ", thread ",
       toString(delinearize(thread, launch.shape.block)), ": ", fault.message);
}

} // namespace attn::sim
