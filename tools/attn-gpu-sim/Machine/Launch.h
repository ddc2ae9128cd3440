//===- Launch.h - Runs a kernel over a grid ---------------------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_LAUNCH_H
#define ATTN_SIM_MACHINE_LAUNCH_H

#include "Machine/GlobalMemory.h"
#include "Machine/Kernel.h"
#include "Support/Journal.h"

namespace attn::sim {

class Block;

struct Launch {
  const Kernel &kernel;
  LaunchShape shape;
  std::vector<std::byte> parameters;
  const GlobalMemory &memory;
  /// For each device, whether the kernel may access its memory.
  std::vector<bool> reachableDevices;
  unsigned seed;
  /// Conflicts and sectors take time to count.
  bool wantsStatistics;
};

/// Throws a Fault if the chip would refuse the launch.
void checkLaunchShape(const Kernel &kernel, const LaunchShape &shape,
                      unsigned dynamicSharedLimit);

/// Runs the grid on the host's cores, each with a Block from `addWorker`.
/// Throws the Fault of the first block that has one.
void runBlocks(const Launch &launch, const std::function<Block &()> &addWorker);

KernelStatistics runLaunch(const Launch &launch);

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_LAUNCH_H
