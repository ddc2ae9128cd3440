//===- TimeModel.cpp - How long work would take on an H100 ----------------===//
//
// docs/profiling.md says which constants are fitted to measurements, and how
// well they fit.
//
//===----------------------------------------------------------------------===//

#include "Profile/TimeModel.h"

#include "Profile/Counting.h"

#include <algorithm>
#include <queue>

namespace attn::sim {

// Of one multiprocessor.
static constexpr double secondsPerFlop = 0.042e-12;
static constexpr double secondsPerInstruction = 0.185e-9;
static constexpr double secondsPerSharedByte = 3.06e-12;
static constexpr double peakFlopsPerSecond = 7.5e12;
static constexpr double sectorsPerSecond = 2e9;
static constexpr double secondsPerItem = 2e-6;

// Of the whole device.
static constexpr double secondsPerLaunch = 2e-6;
static constexpr double memoryBytesPerSecond = 2.9e12;
static constexpr double cublasTensorFlopsPerSecond = 700e12;
static constexpr double cublasScalarFlopsPerSecond = 50e12;
static constexpr double linkBytesPerSecond = 250e9;
static constexpr double networkBytesPerSecond = 45e9;
static constexpr double secondsPerNcclGroup = 10e-6;
static constexpr double bytesPerNcclBlockSecond = 25e9;
static constexpr unsigned usualNcclBlocks = 16;

static double getMemorySeconds(const Activity &activity) {
  return double(activity.bytesRead + activity.bytesWritten) /
         memoryBytesPerSecond;
}

static double getLinkSeconds(const Activity &activity,
                             double bytesPerSecond = linkBytesPerSecond) {
  double seconds = 0;
  for (bool isSent : {true, false}) {
    uint64_t overNetwork = 0;
    for (const Message &message : activity.messages)
      if (message.isSent == isSent && message.crossesNodes)
        overNetwork += message.bytes;
    seconds = std::max(
        {seconds, double(activity.countLinkBytes(isSent)) / bytesPerSecond,
         double(overNetwork) / networkBytesPerSecond});
  }
  return seconds;
}

/// The costs overlap in part, which their fitted weights allow for.
static double getSeconds(const Work &item) {
  // TF32 runs at half the rate of 16 bits, and so counts twice.
  auto flops = double(item.tensorFlops + item.tf32Flops);
  return std::max({flops * secondsPerFlop +
                       double(item.instructions) * secondsPerInstruction +
                       double(item.sharedBytes) * secondsPerSharedByte,
                   flops / peakFlopsPerSecond,
                   double(item.sectors) / sectorsPerSecond});
}

/// The blocks on a multiprocessor at a time. PTX does not tell whether
/// registers allow fewer.
static uint64_t countResidentBlocks(const Launch &launch, const Chip &chip,
                                    unsigned multiprocessors) {
  uint64_t sharedBytes =
      launch.kernel.staticSharedBytes + launch.shape.dynamicSharedBytes;
  return std::min<uint64_t>(
      {chip.blocksPerMultiprocessor,
       chip.threadsPerMultiprocessor / getVolume(launch.shape.block),
       chip.sharedPerMultiprocessor / std::max<uint64_t>(sharedBytes, 1),
       (getVolume(launch.shape.grid) - 1) / multiprocessors + 1});
}

Activity modelLaunch(const Launch &launch, const LaunchCounts &counts,
                     const Chip &chip, unsigned multiprocessors) {
  Activity activity{"kernel", launch.kernel.name};
  activity.blocks = getVolume(launch.shape.grid);
  activity.workItems = counts.items.size() - counts.emptyItems;
  activity.bytesRead = counts.bytesRead;
  activity.bytesWritten = counts.bytesWritten;
  activity.shares.resize(multiprocessors);
  activity.holdsMultiprocessors =
      activity.blocks <= multiprocessors &&
      2 * launch.shape.dynamicSharedBytes > chip.sharedPerMultiprocessor;

  // Blocks that share a multiprocessor share its throughput, as if they ran in
  // turn, and hide each other's latency.
  double latency = secondsPerItem /
                   double(countResidentBlocks(launch, chip, multiprocessors));
  using FreeAt = std::pair<double, unsigned>;
  std::priority_queue<FreeAt, std::vector<FreeAt>, std::greater<>> queue;
  // A block stays where it is, however many items it takes.
  for (unsigned index = 0;
       index < std::min<uint64_t>(multiprocessors, activity.blocks); ++index)
    queue.emplace(0, index);
  double span = 0;
  for (const Work &item : counts.items) {
    activity.tensorFlops += item.tensorFlops;
    activity.instructions += item.instructions;
    activity.sharedBytes += item.sharedBytes;
    activity.sectors += item.sectors;
    unsigned index = queue.top().second;
    Share &share = activity.shares[index];
    ++share.workItems;
    share.seconds += latency + getSeconds(item);
    span = std::max(span, share.seconds);
    queue.pop();
    queue.emplace(share.seconds, index);
  }

  // Where device memory is the limit, it slows all multiprocessors alike.
  double seconds = std::max(span, getMemorySeconds(activity));
  for (Share &share : activity.shares)
    share.seconds *= seconds / span;
  activity.seconds = secondsPerLaunch + seconds;
  return activity;
}

Activity modelProduct(uint64_t flops, bool usesTensorCores, uint64_t bytesRead,
                      uint64_t bytesWritten) {
  Activity activity{"cublas", "cublasGemmStridedBatchedEx"};
  activity.tensorFlops = usesTensorCores ? flops : 0;
  activity.bytesRead = bytesRead;
  activity.bytesWritten = bytesWritten;
  activity.seconds =
      secondsPerLaunch +
      std::max(double(flops) / (usesTensorCores ? cublasTensorFlopsPerSecond
                                                : cublasScalarFlopsPerSecond),
               getMemorySeconds(activity));
  return activity;
}

Activity modelMemset(uint64_t bytes) {
  Activity activity{"memset", "memset"};
  activity.bytesWritten = bytes;
  activity.seconds = secondsPerLaunch + getMemorySeconds(activity);
  return activity;
}

Activity modelCopy(uint64_t bytes, unsigned from, unsigned to, unsigned own) {
  Activity activity{"copy", "copy"};
  if (from == own)
    activity.bytesRead = bytes;
  else
    activity.messages.push_back({/*isSent=*/false, int(from), bytes});
  if (to == own)
    activity.bytesWritten = bytes;
  else
    activity.messages.push_back({/*isSent=*/true, int(to), bytes});
  activity.seconds = secondsPerLaunch + std::max(getMemorySeconds(activity),
                                                 getLinkSeconds(activity));
  return activity;
}

Activity modelMessages(std::vector<Message> messages, unsigned maxBlocks) {
  Activity activity{"nccl", "nccl"};
  activity.messages = std::move(messages);
  activity.bytesRead = activity.countLinkBytes(/*isSent=*/true);
  activity.bytesWritten = activity.countLinkBytes(/*isSent=*/false);
  activity.blocks =
      maxBlocks ? std::min(maxBlocks, usualNcclBlocks) : usualNcclBlocks;
  activity.seconds =
      secondsPerNcclGroup +
      getLinkSeconds(activity,
                     std::min(linkBytesPerSecond, double(activity.blocks) *
                                                      bytesPerNcclBlockSecond));
  return activity;
}

void Occupancy::admit(Activity &activity, unsigned multiprocessors) {
  if (activity.holdsMultiprocessors)
    holds.push_back(
        {activity.start, activity.getEnd(), multiprocessors - activity.blocks});
  if (activity.kind != "nccl")
    return;
  // A kernel that is ready at the same moment is taken to win the race.
  for (const Hold &hold : holds)
    if (hold.free < activity.blocks && hold.start <= activity.start)
      activity.start = std::max(activity.start, hold.end);
}

} // namespace attn::sim
