//===- SharedMemory.cpp - A block's shared memory and its races -----------===//

#include "Machine/SharedMemory.h"

#include "Machine/GlobalMemory.h"
#include "Support/Fault.h"

#include <algorithm>
#include <cstring>

namespace attn::sim {

SharedMemory::SharedMemory(unsigned size, Ordering &ordering)
    : bytes(size),
      cellShifts((size + granuleBytes - 1) / granuleBytes, wholeGranuleShift),
      cells(cellShifts.size()), ordering(ordering) {}

void SharedMemory::startBlock() {
  std::ranges::fill(bytes, std::byte(poisonByte));
}

[[gnu::noinline]] void SharedMemory::split(unsigned granule, unsigned shift) {
  unsigned parts = granuleBytes >> shift;
  cells.resize(std::max(cells.size(), parts * cellShifts.size()));
  for (unsigned part = parts; part-- > 1;)
    getCell(granule, part) =
        getCell(granule, part >> (cellShifts[granule] - shift));
  cellShifts[granule] = shift;
}

/// Calls `visit(cell, first byte, bytes)` for the cells that make up the range.
template <typename Visit>
inline void SharedMemory::forEachCell(uint32_t offset, unsigned size,
                                      Visit visit) {
  unsigned granule = offset / granuleBytes;
  if (size < 1u << cellShifts[granule])
    split(granule, std::countr_zero(size));
  unsigned shift = cellShifts[granule];
  uint32_t first = offset;
  do
    visit(getCell(granule, first % granuleBytes >> shift), first, 1u << shift);
  while ((first += 1u << shift) < offset + size);
}

inline bool SharedMemory::precedes(const Access &earlier, Agent agent) const {
  return knows(agent, earlier.agent.warp, earlier.time) ||
         isInProgramOrder(earlier, agent);
}

[[gnu::cold, gnu::noinline]] void
SharedMemory::reportRace(const Access &earlierAccess, const char *earlierVerb,
                         Agent agent, const char *verb, uint32_t offset) {
  Agent earlier = earlierAccess.agent;
  std::string who =
      earlier.isCollective || earlier.hasCompany
          ? concat("warp ", unsigned(earlier.warp))
          : concat("thread ", earlier.warp * warpSize + earlier.lane);
  std::string access = concat(verb, " shared byte ", offset, ", which ", who);
  unsigned line = earlier.line;
  if (earlierAccess.time == inFlight)
    failInLane(agent.lane, CUDA_ERROR_LAUNCH_FAILED,
               "missing copy wait: ", access,
               " is still filling with the copy at line ", line);
  failInLane(agent.lane, CUDA_ERROR_LAUNCH_FAILED, "missing barrier: ", access,
             ' ', earlierVerb, " at line ", line);
}

inline void SharedMemory::requireOrder(const Access &earlier,
                                       const char *earlierVerb, Agent agent,
                                       const char *verb,
                                       uint32_t offset) const {
  if (!precedes(earlier, agent))
    reportRace(earlier, earlierVerb, agent, verb, offset);
}

inline void SharedMemory::requireOrderAfterReads(const Cell &cell, Agent agent,
                                                 uint32_t offset) const {
  requireOrder(cell.read, "read", agent, "writes", offset);
  requireOrder(cell.otherRead, "read", agent, "writes", offset);
}

const std::byte *SharedMemory::read(Agent agent, uint32_t offset,
                                    unsigned size) {
  if (!asyncCells.empty())
    requireAsyncOrder(agent, offset, /*isWrite=*/false);
  forEachCell(offset, size, [&](Cell &cell, uint32_t first, unsigned) {
    if (cell.write.time == inFlight || !(cell.twinWriters >> agent.warp & 1))
      requireOrder(cell.write, "wrote", agent, "reads", first);
    Agent reader = agent;
    if (cell.read.agent.warp != agent.warp)
      cell.otherRead = cell.read;
    else
      reader.hasCompany = !precedes(cell.read, agent);
    cell.read = {ordering.getTime(), reader};
  });
  return &bytes[offset];
}

void SharedMemory::store(Access access, uint32_t offset, unsigned size,
                         const std::byte *data) {
  Agent agent = access.agent;
  if (!asyncCells.empty())
    requireAsyncOrder(agent, offset, /*isWrite=*/true);
  bool hasTwins = false;
  forEachCell(offset, size, [&](Cell &cell, uint32_t first, unsigned count) {
    bool isTwin =
        !precedes(cell.write, agent) &&
        (cell.write.time == inFlight) == (access.time == inFlight) &&
        std::memcmp(&bytes[first], data + (first - offset), count) == 0;
    if (isTwin) {
      cell.twinWriters |= 1u << cell.write.agent.warp | 1u << agent.warp;
      hasTwins = true;
    } else {
      requireOrder(cell.write, "wrote", agent, "writes", first);
      requireOrderAfterReads(cell, agent, first);
      cell = {};
    }
    cell.write = access;
    cell.isCopied = access.time == inFlight;
  });
  if (size < granuleBytes) {
    std::memcpy(&bytes[offset], data, size);
    return;
  }
  std::memcpy(&bytes[offset], data, granuleBytes);
  if (!hasTwins)
    cellShifts[offset / granuleBytes] = wholeGranuleShift;
}

void SharedMemory::write(Agent agent, uint32_t offset, unsigned size,
                         const std::byte *data) {
  store({ordering.getTime(), agent}, offset, size, data);
}

void SharedMemory::startCopy(Agent agent, uint32_t offset, unsigned size,
                             const std::byte *data) {
  store({inFlight, agent}, offset, size, data);
}

void SharedMemory::finishCopy(Agent agent, uint32_t offset, unsigned size) {
  forEachCell(offset, size, [&](Cell &cell, uint32_t, unsigned) {
    cell.write = {ordering.getTime(), agent};
  });
}

void SharedMemory::handOverCopy(Stamp stamp, uint32_t offset, unsigned size) {
  forEachCell(offset, size, [&](Cell &cell, uint32_t, unsigned) { cell = {}; });
  getAsyncCell(offset).write = stamp;
}

std::byte *SharedMemory::updateAtomically(Agent agent, uint32_t offset,
                                          unsigned size) {
  if (!asyncCells.empty())
    requireAsyncOrder(agent, offset, /*isWrite=*/true);
  forEachCell(offset, size, [&](Cell &cell, uint32_t first, unsigned) {
    if (!cell.isAtomic)
      requireOrder(cell.write, "wrote", agent, "writes", first);
    requireOrderAfterReads(cell, agent, first);
    // Keep another warp's update in sight, or this thread could read the total
    // too early.
    if (precedes(cell.write, agent))
      cell.write = {ordering.getTime(), agent};
    cell.twinWriters = 0;
    cell.isAtomic = true;
    cell.isCopied = false;
  });
  return &bytes[offset];
}

} // namespace attn::sim
