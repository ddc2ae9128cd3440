//===- Warp.cpp - Thirty-two threads that execute together ----------------===//

#include "Machine/Warp.h"

#include "Machine/Block.h"
#include "Support/Fault.h"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace attn::sim {

void CopyQueue::commit(LaneMask lanes) {
  for (unsigned lane = 0; lane < warpSize; ++lane)
    openGroups[lane] += lanes >> lane & 1;
}

void CopyQueue::wait(SharedMemory &memory, LaneMask lanes,
                     unsigned pendingGroups) {
  for (Copy &copy : copies)
    forEachBit(copy.lanes & lanes, [&](unsigned lane) {
      if (openGroups[lane] - copy.groups[lane] <= pendingGroups)
        return;
      copy.agent.lane = lane;
      memory.finishCopy(copy.agent, copy.offsets[lane], copy.size);
      copy.lanes &= ~(1u << lane);
    });
  std::erase_if(copies, [](const Copy &copy) { return !copy.lanes; });
}

void CopyQueue::handOver(SharedMemory &memory, unsigned lane,
                         SharedMemory::Stamp stamp) {
  for (Copy &copy : copies) {
    if (copy.lanes >> lane & 1)
      memory.handOverCopy(stamp, copy.offsets[lane], copy.size);
    copy.lanes &= ~(1u << lane);
  }
  std::erase_if(copies, [](const Copy &copy) { return !copy.lanes; });
}

Warp::Warp(Block &block, unsigned index)
    : wgmma(block.launch.kernel.watchedRegisters), block(block),
      kernel(block.launch.kernel), index(index),
      registers(kernel.registerBytes / sizeof(CacheLine) + 1),
      localMemory(warpSize * kernel.localBytes) {
  std::memset(registers.data(), poisonByte, kernel.registerBytes);
  for (auto [slot, bits, value] : kernel.constants) {
    if (bits == 1)
      getPredicate(slot) = value ? allLanes : 0;
    else if (bits == 64)
      std::fill_n(getLanes<uint64_t>(slot), warpSize, value);
    else
      std::fill_n(getLanes<uint32_t>(slot), warpSize, value);
  }
  setSpecialRegisters(/*dependsOnBlock=*/false);
}

void Warp::setSpecialRegisters(bool dependsOnBlock) {
  ThreadPosition thread{block.launch.shape, block.getIndex(), 0};
  for (const Kernel::SpecialRegister &special : kernel.specialRegisters) {
    if (special.dependsOnBlock != dependsOnBlock)
      continue;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      thread.thread = index * warpSize + lane;
      getLanes<uint32_t>(special.slot)[lane] = special.compute(thread);
    }
  }
}

void Warp::restart() {
  // Copies that the previous block left in flight must not haunt this one.
  copies.commit(allLanes);
  copies.wait(block.shared, allLanes, 0);
  bulkStores.clear();
  wgmma.restart();

  setSpecialRegisters(/*dependsOnBlock=*/true);
  std::ranges::fill(localMemory, std::byte(poisonByte));
  unsigned threads = getVolume(block.launch.shape.block) - index * warpSize;
  liveLanes = threads >= warpSize ? allLanes : (1u << threads) - 1;
  path = {0, liveLanes};
  state = State::Ready;
}

void Warp::run() {
  // A bounded turn lets a warp spin on something that another will provide.
  iterationsLeft = 256;
  state = State::Running;
  const Instruction *code = kernel.code.data();
  while (state == State::Running) {
    position = path.next++;
    const Instruction &instruction = code[position];
    if (LaneMask lanes = path.lanes & (getPredicate(instruction.guard) ^
                                       instruction.guardInversion))
      instruction.action(*this, lanes);
    if (!otherPaths.empty())
      choosePath();
  }
}

void Warp::choosePath() {
  if (!path.lanes) {
    path = otherPaths.back();
    otherPaths.pop_back();
  }
  for (size_t i = 0; i < otherPaths.size();) {
    Path &other = otherPaths[i];
    if (other.next == path.next) {
      path = {path.next, path.lanes | other.lanes};
      otherPaths.erase(otherPaths.begin() + i);
      i = 0;
    } else if (std::tuple(other.isWaiting, other.yields, other.next) <
               std::tuple(path.isWaiting, path.yields, path.next)) {
      std::swap(path, other);
      i = 0;
    } else {
      ++i;
    }
  }
  if (!path.isWaiting)
    return;
  position = path.next;
  const Path &other = otherPaths.front();
  fail(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: lanes ", toHex(path.lanes),
       " wait here, and lanes ", toHex(other.lanes),
       " of the same warp at line ", kernel.code[other.next].line);
}

void Warp::branch(LaneMask lanes, unsigned label) {
  unsigned target = kernel.labels[label];
  if (target <= position && --iterationsLeft == 0)
    state = State::Ready;
  if (lanes == path.lanes) {
    path.next = target;
    return;
  }
  path.lanes &= ~lanes;
  otherPaths.push_back({target, lanes, /*isWaiting=*/false, path.yields});
}

void Warp::exit(LaneMask lanes) {
  liveLanes &= ~lanes;
  path.lanes &= ~lanes;
  for (Path &other : otherPaths)
    other.isWaiting = false;
  if (liveLanes)
    return;
  wgmma.requireIdle();
  state = State::Finished;
}

void Warp::yield() {
  path.yields += !otherPaths.empty();
  state = State::Polling;
}

void Warp::retryLater() {
  path.next = position;
  polledMBarrier.reset();
  yield();
}

bool Warp::waitFor(LaneMask missing) {
  if (missing & path.lanes)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes ", toHex(missing & path.lanes),
         " must take part, but their guard is false");
  path.next = position;
  path.isWaiting = true;
  return false;
}

bool Warp::convergeMembers(LaneMask lanes, Slot members) {
  const LaneMask *masks = getLanes<LaneMask>(members);
  LaneMask named = 0, selfNamed = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    named |= lanes >> lane & 1 ? masks[lane] : 0;
    selfNamed |= masks[lane] & 1u << lane;
  }
  if (LaneMask outsiders = lanes & ~selfNamed)
    failInLane(std::countr_zero(outsiders), CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "the thread is not in its member mask");
  return converge(lanes, named);
}

bool Warp::convergeFully(LaneMask lanes) {
  if (liveLanes != allLanes)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "the whole warp must take part, but only lanes ", toHex(liveLanes),
         " are alive");
  return converge(lanes);
}

} // namespace attn::sim
