//===- Counting.h - The work of a launch, item by item ----------*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_COUNTING_H
#define ATTN_SIM_PROFILE_COUNTING_H

#include "Machine/Launch.h"
#include "Profile/Slicing.h"

namespace attn::sim {

struct Work {
  uint64_t tensorFlops = 0, instructions = 0, sharedBytes = 0, sectors = 0;
  /// The part of `tensorFlops` that is in TF32.
  uint64_t tf32Flops = 0;

  void operator+=(const Work &other) {
    tensorFlops += other.tensorFlops;
    instructions += other.instructions;
    sharedBytes += other.sharedBytes;
    sectors += other.sectors;
    tf32Flops += other.tf32Flops;
  }
};

struct LaunchCounts {
  /// In the order in which they start: what each block begins with, and then
  /// what blocks take from a counter.
  std::vector<Work> items;
  /// The blocks that begin with nothing but a visit to the counter.
  uint64_t emptyItems = 0;
  uint64_t bytesRead = 0, bytesWritten = 0;
};

/// Runs the slice in place of the launch's kernel.
LaunchCounts countLaunch(const Launch &launch, const SlicedKernel &slice);

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_COUNTING_H
