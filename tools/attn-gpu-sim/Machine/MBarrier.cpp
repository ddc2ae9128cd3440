//===- MBarrier.cpp - Barriers in shared memory ---------------------------===//

#include "Machine/MBarrier.h"

#include "Support/Fault.h"

#include <cstring>

namespace attn::sim {

/// Of arrivals and of bytes.
static constexpr uint32_t maxCount = (1 << 20) - 1;

static void checkCount(const char *what, int64_t count, int64_t least) {
  if (count < least || count > maxCount)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier counts ", least, " to ",
         maxCount, ' ', what, ", not ", count);
}

MBarrier::MBarrier(unsigned actor, uint32_t arrivals)
    : actor(actor), expectedArrivals(arrivals), pendingArrivals(arrivals) {
  checkCount("arrivals", arrivals, 1);
}

void MBarrier::checkArrival(uint32_t count) const {
  checkCount("arrivals", count, 1);
  if (count > pendingArrivals - lateArrivals)
    fail(CUDA_ERROR_LAUNCH_FAILED, "too many arrivals: the mbarrier ",
         describe());
  if (!isLastPhaseSeen)
    fail(CUDA_ERROR_LAUNCH_FAILED, "arrives in phase ", phase,
         " of an mbarrier before any wait has seen phase ", phase - 1,
         " complete");
}

void MBarrier::completeIfDue() {
  if (pendingArrivals || pendingBytes)
    return;
  ++phase;
  pendingArrivals = expectedArrivals;
  completedClock = openClock;
  isLastPhaseSeen = false;
}

void MBarrier::arrive(uint32_t count) {
  checkArrival(count);
  pendingArrivals -= count;
  completeIfDue();
}

void MBarrier::expectBytes(uint32_t count) {
  pendingBytes += count;
  checkCount("bytes", pendingBytes, -int64_t(maxCount));
}

void MBarrier::addCopy(SharedMemory::Stamp stamp, uint32_t bytes) {
  signals.push_back({stamp, bytes});
}

void MBarrier::arriveLater(SharedMemory::Stamp stamp, bool isCounted) {
  pendingArrivals += !isCounted;
  checkArrival(1);
  ++lateArrivals;
  signals.push_back({stamp, 0});
}

bool MBarrier::test(unsigned parity) {
  for (; !signals.empty() && pendingArrivals == lateArrivals;
       signals.pop_front()) {
    auto [stamp, bytes] = signals.front();
    openClock[actor] = stamp.time + 1;
    pendingBytes -= bytes;
    pendingArrivals -= !bytes;
    lateArrivals -= !bytes;
    completeIfDue();
  }
  if (phase % 2 == parity)
    return false;
  isLastPhaseSeen = true;
  return true;
}

void MBarrier::requireIdle(const char *event) const {
  if (!signals.empty())
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing mbarrier wait: ", event,
         " while the copy at line ", unsigned(signals.front().stamp.line),
         " is in flight");
}

std::string MBarrier::describe() const {
  return concat("lacks ", pendingArrivals - lateArrivals, " of ",
                expectedArrivals, " arrivals and ", pendingBytes,
                " bytes in phase ", phase);
}

/// What shared memory holds in place of the opaque object.
static constexpr char marker[MBarrierTable::objectBytes + 1] = "mbarrier";

void MBarrierTable::create(SharedMemory::Agent agent, uint32_t offset,
                           uint32_t arrivals) {
  if (barriers.contains(offset))
    failInLane(agent.lane, CUDA_ERROR_LAUNCH_FAILED,
               "there already is an mbarrier at shared byte ", offset);
  unsigned actor =
      actors.try_emplace(offset, Clock::MBarrier + actors.size()).first->second;
  if (actor >= Clock::Actors)
    fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported: more than ",
         Clock::maxMBarriers, " mbarriers in a block");
  memory.write(agent, offset, objectBytes,
               reinterpret_cast<const std::byte *>(marker));
  barriers.try_emplace(offset, actor, arrivals);
}

MBarrier &MBarrierTable::get(SharedMemory::Agent agent, uint32_t offset) {
  auto found = barriers.find(offset);
  if (found == barriers.end())
    failInLane(agent.lane, CUDA_ERROR_LAUNCH_FAILED,
               "no mbarrier is initialised at shared byte ", offset);
  if (std::memcmp(memory.read(agent, offset, objectBytes), marker, objectBytes))
    failInLane(agent.lane, CUDA_ERROR_LAUNCH_FAILED,
               "the mbarrier at shared byte ", offset, " was overwritten");
  return found->second;
}

void MBarrierTable::invalidate(SharedMemory::Agent agent, uint32_t offset) {
  get(agent, offset).requireIdle("the mbarrier is invalidated");
  std::byte zeros[objectBytes] = {};
  memory.write(agent, offset, objectBytes, zeros);
  barriers.erase(offset);
}

std::string MBarrierTable::describe(uint32_t offset) const {
  auto found = barriers.find(offset);
  return concat("the mbarrier at shared byte ", offset, ", which ",
                found == barriers.end() ? "is invalid"
                                        : found->second.describe());
}

void MBarrierTable::finishBlock() const {
  for (const auto &[offset, barrier] : barriers)
    barrier.requireIdle("the block exits");
}

void MBarrierTable::clear() {
  barriers.clear();
  actors.clear();
}

} // namespace attn::sim
