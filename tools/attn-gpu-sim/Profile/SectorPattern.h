//===- SectorPattern.h - The sectors that a warp's lanes access -*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_SECTORPATTERN_H
#define ATTN_SIM_PROFILE_SECTORPATTERN_H

#include "Machine/Kernel.h"

#include <algorithm>

namespace attn::sim {

/// An instruction's lanes mostly move in step from one execution to the next.
/// Their sectors are then the same as before, but for a shift.
class SectorPattern {
public:
  /// Calls `visit(first, last)` for each run of sectors. There must be a lane.
  template <typename Visit>
  void forEachRun(LaneMask active, const uint64_t *addresses, int64_t offset,
                  Visit visit) {
    uint64_t origin =
        (addresses[std::countr_zero(active)] + offset) / sectorBytes;
    uint64_t shift = offset - origin * sectorBytes, differences = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      differences |= (addresses[lane] + shift) ^ distances[lane];
    if (differences || active != lanes)
      learn(active, addresses, shift);
    for (auto [first, last] : runs)
      visit(origin + first, origin + last);
  }

private:
  void learn(LaneMask active, const uint64_t *addresses, uint64_t shift) {
    lanes = active;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      distances[lane] = addresses[lane] + shift;
    PerLane<int64_t> sectors;
    unsigned count = 0;
    forEachBit(lanes, [&](unsigned lane) {
      // A shift rounds down below the origin too.
      sectors[count++] =
          int64_t(distances[lane]) >> std::countr_zero(sectorBytes);
    });
    std::sort(sectors.begin(), sectors.begin() + count);
    runs.clear();
    for (unsigned index = 0; index < count; ++index) {
      if (runs.empty() || sectors[index] > runs.back().second + 1)
        runs.emplace_back(sectors[index], 0);
      runs.back().second = sectors[index];
    }
  }

  LaneMask lanes = 0;
  /// Both count from the first lane's sector: in bytes, and in sectors.
  PerLane<uint64_t> distances = {};
  std::vector<std::pair<int64_t, int64_t>> runs;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_SECTORPATTERN_H
