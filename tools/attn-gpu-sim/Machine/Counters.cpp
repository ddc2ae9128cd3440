//===- Counters.cpp - Bank conflicts and global sectors -------------------===//

#include "Machine/Block.h"

#include <algorithm>

namespace attn::sim {

static constexpr unsigned banks = 32;
static constexpr unsigned bankBytes = 4;

/// Sorts the first `count` values, moves the distinct ones to the front and
/// returns their number.
template <typename T>
static unsigned keepDistinct(PerLane<T> &values, unsigned count) {
  std::sort(values.begin(), values.begin() + count);
  return std::unique(values.begin(), values.begin() + count) - values.begin();
}

/// Shared memory serves 128 bytes at a time: a whole warp of accesses up to 4
/// bytes wide, half a warp at 8 bytes and a quarter at 16. Such a phase is
/// repeated for each further word that it needs from one bank.
static unsigned countConflicts(LaneMask lanes, const PerLane<uint32_t> &offsets,
                               unsigned size) {
  // Aligned accesses collide in all of their banks or in none.
  unsigned unitBytes = std::max(size, bankBytes);
  unsigned phaseLanes = banks * bankBytes / unitBytes;
  unsigned conflicts = 0;
  for (unsigned first = 0; first < warpSize; first += phaseLanes) {
    PerLane<uint32_t> units;
    unsigned count = 0;
    forEachBit(
        lanes & allLanes >> (warpSize - phaseLanes) << first,
        [&](unsigned lane) { units[count++] = offsets[lane] / unitBytes; });
    count = keepDistinct(units, count);
    PerLane<uint8_t> depths = {};
    for (unsigned i = 0; i < count; ++i)
      ++depths[units[i] % phaseLanes];
    conflicts += std::max<unsigned>(std::ranges::max(depths), 1) - 1;
  }
  return conflicts;
}

void Block::countSharedAccess(const Warp &warp, LaneMask lanes,
                              const PerLane<uint32_t> &offsets, unsigned size) {
  if (!launch.wantsStatistics || !lanes)
    return;
  SharedAccessCounts &counts = sharedAccesses[warp.getPosition()];
  ++counts.executions;
  counts.conflicts += countConflicts(lanes, offsets, size);
}

void Block::countGlobalAccess(LaneMask lanes,
                              const PerLane<uint64_t> &addresses) {
  if (!launch.wantsStatistics)
    return;
  PerLane<uint64_t> sectors;
  unsigned count = 0;
  forEachBit(lanes, [&](unsigned lane) {
    sectors[count++] = addresses[lane] / sectorBytes;
  });
  statistics.globalSectors += keepDistinct(sectors, count);
}

void Block::countGlobalRange(uint64_t address, unsigned size) {
  statistics.globalSectors +=
      (address + size - 1) / sectorBytes - address / sectorBytes + 1;
}

KernelStatistics Block::getStatistics() const {
  KernelStatistics result = statistics;
  const Kernel &kernel = launch.kernel;
  for (unsigned position = 0; position < sharedAccesses.size(); ++position)
    if (sharedAccesses[position].executions)
      result.sharedAccesses[{kernel.code[position].line,
                             kernel.opcodes[position]}] +=
          sharedAccesses[position];
  return result;
}

} // namespace attn::sim
