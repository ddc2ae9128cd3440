//===- TimeModel.h - How long work would take on an H100 --------*- C++ -*-===//

#ifndef ATTN_SIM_PROFILE_TIMEMODEL_H
#define ATTN_SIM_PROFILE_TIMEMODEL_H

#include "Support/Activity.h"
#include "Support/Chip.h"

namespace attn::sim {

struct Launch;
struct LaunchCounts;

/// Each work item in turn goes to the multiprocessor that is free first.
Activity modelLaunch(const Launch &launch, const LaunchCounts &counts,
                     const Chip &chip, unsigned multiprocessors);
Activity modelProduct(uint64_t flops, bool usesTensorCores, uint64_t bytesRead,
                      uint64_t bytesWritten);
Activity modelMemset(uint64_t bytes);
/// All three numbers are devices, the last that of the stream.
Activity modelCopy(uint64_t bytes, unsigned from, unsigned to, unsigned own);
/// The calls of one NCCL group, which run at the same time. `maxBlocks` is the
/// communicator's limit, or 0.
Activity modelMessages(std::vector<Message> messages, unsigned maxBlocks);

/// When a device's kernels leave NCCL too few multiprocessors. Stream priority
/// only acts when a block ends, which that of a persistent kernel does last.
class Occupancy {
public:
  /// Delays `activity` until it can start, and notes what it holds.
  void admit(Activity &activity, unsigned multiprocessors);

private:
  struct Hold {
    double start, end;
    uint64_t free;
  };
  std::vector<Hold> holds;
};

} // namespace attn::sim

#endif // ATTN_SIM_PROFILE_TIMEMODEL_H
