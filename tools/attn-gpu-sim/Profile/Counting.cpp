//===- Counting.cpp - The work of a launch, item by item ------------------===//

#include "Profile/Counting.h"

#include "Profile/CountingBlock.h"

#include <deque>

namespace attn::sim {

LaunchCounts countLaunch(const Launch &launch, const SlicedKernel &slice) {
  Launch sliced{slice.kernel,
                {launch.shape.grid, launch.shape.block, 0},
                launch.parameters,
                launch.memory,
                launch.reachableDevices,
                /*seed=*/0,
                /*wantsStatistics=*/false};
  unsigned sharedBytes =
      slice.staticSharedBytes
          ? *slice.staticSharedBytes + launch.shape.dynamicSharedBytes
          : 0;
  Ledger ledger;
  ledger.firstItems.resize(getVolume(launch.shape.grid));
  std::deque<CountingBlock> workers;
  try {
    runBlocks(sliced, [&]() -> Block & {
      return workers.emplace_back(sliced, sharedBytes, ledger);
    });
  } catch (const Fault &fault) {
    fail(fault.status, fault.message,
         " (in a profile, where floating-point arithmetic gives zeros)");
  }

  LaunchCounts counts{std::move(ledger.firstItems), ledger.emptyItems};
  for (const auto &[ticket, work] : ledger.takenItems)
    counts.items.push_back(work);
  Footprint read, written;
  for (const CountingBlock &worker : workers) {
    read |= worker.read;
    written |= worker.written;
  }
  counts.bytesRead = read.countSectors() * sectorBytes;
  counts.bytesWritten = written.countSectors() * sectorBytes;
  return counts;
}

} // namespace attn::sim
