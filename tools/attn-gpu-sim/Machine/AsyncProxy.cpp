//===- AsyncProxy.cpp - Races of wgmma and bulk copies --------------------===//

#include "Machine/SharedMemory.h"
#include "Support/Fault.h"

#include <cstring>

namespace attn::sim {

[[gnu::cold, gnu::noinline]] void
SharedMemory::reportInFlight(Stamp stamp, unsigned lane, bool isWrite,
                             uint32_t offset) const {
  bool isLoad = stamp.actor >= Clock::MBarrier;
  bool isProduct = !isLoad && stamp.actor >= Clock::Wgmma;
  const char *wait = isLoad ? "mbarrier" : isProduct ? productWait : "bulk";
  failInLane(lane, CUDA_ERROR_LAUNCH_FAILED, "missing ", wait,
             " wait: ", isWrite ? "writes" : "reads", " shared byte ", offset,
             ", which the ", isProduct ? "product" : "copy", " at line ",
             unsigned(stamp.line), " may still be ",
             isLoad ? "filling" : "reading");
}

SharedMemory::AsyncCell &SharedMemory::getAsyncCell(uint32_t offset) {
  if (asyncCells.empty())
    asyncCells.resize(cellShifts.size());
  return asyncCells[offset / granuleBytes];
}

void SharedMemory::requireAsyncOrder(Agent agent, uint32_t offset,
                                     bool isWrite) const {
  auto require = [&](Stamp stamp) {
    if (!knows(agent, stamp.actor, stamp.time))
      reportInFlight(stamp, agent.lane, isWrite, offset);
  };
  const AsyncCell &history = asyncCells[offset / granuleBytes];
  require(history.write);
  if (isWrite)
    for (Stamp read : history.reads)
      require(read);
}

[[gnu::always_inline]] inline void
SharedMemory::requireOrderBeforeAsync(const AsyncAgent &agent, uint32_t offset,
                                      bool isWrite) {
  const char *verb = isWrite ? "writes" : "reads";
  auto requireOver = [&](Stamp stamp) {
    if (stamp.time >= agent.clock[stamp.actor])
      reportInFlight(stamp, agent.issuer.lane, isWrite, offset);
  };
  auto requireBarrier = [&](const Access &earlier, const char *earlierVerb) {
    if (earlier.time >= agent.clock[earlier.agent.warp] &&
        !isInProgramOrder(earlier, agent.issuer))
      reportRace(earlier, earlierVerb, agent.issuer, verb, offset);
  };

  const AsyncCell &history = getAsyncCell(offset);
  requireOver(history.write);
  if (isWrite)
    for (Stamp read : history.reads)
      requireOver(read);

  unsigned granule = offset / granuleBytes;
  for (unsigned part = granuleBytes >> cellShifts[granule]; part-- > 0;) {
    const Cell &cell = getCell(granule, part);
    requireBarrier(cell.write, "wrote");
    if (isWrite) {
      requireBarrier(cell.read, "read");
      requireBarrier(cell.otherRead, "read");
    }
    Agent writer = cell.write.agent;
    if (!cell.isCopied &&
        cell.write.time >= agent.clock[Clock::FencedWarp + writer.warp])
      failInLane(agent.issuer.lane, CUDA_ERROR_LAUNCH_FAILED,
                 "missing fence.proxy.async: ", verb, " shared byte ", offset,
                 ", which warp ", unsigned(writer.warp), " wrote at line ",
                 unsigned(writer.line));
  }
}

const std::byte *SharedMemory::readAsync(const AsyncAgent &agent,
                                         uint32_t offset) {
  requireOrderBeforeAsync(agent, offset, /*isWrite=*/false);
  auto &reads = getAsyncCell(offset).reads;
  unsigned last = reads.size() - 1, actor = agent.stamp.actor;
  reads[actor >= Clock::Wgmma ? (actor - Clock::Wgmma) % last : last] =
      agent.stamp;
  return &bytes[offset];
}

void SharedMemory::writeAsync(const AsyncAgent &agent, uint32_t offset,
                              const std::byte *data) {
  requireOrderBeforeAsync(agent, offset, /*isWrite=*/true);
  cellShifts[offset / granuleBytes] = wholeGranuleShift;
  getCell(offset / granuleBytes, 0) = {};
  getAsyncCell(offset) = {agent.stamp, {}};
  std::memcpy(&bytes[offset], data, granuleBytes);
}

} // namespace attn::sim
