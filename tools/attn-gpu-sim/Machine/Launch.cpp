//===- Launch.cpp - Runs a kernel over a grid -----------------------------===//

#include "Machine/Launch.h"

#include "Machine/Block.h"
#include "Support/Fault.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <sched.h>
#include <thread>

namespace attn::sim {

std::string toString(Dim3 value) {
  return concat('(', value[0], ", ", value[1], ", ", value[2], ')');
}

template <typename... Parts>
[[noreturn]] static void refuse(const Kernel &kernel, Parts... parts) {
  fail(CUDA_ERROR_INVALID_VALUE, "kernel '", kernel.name, "': ", parts...);
}

static void checkExtents(const Kernel &kernel, const char *what, Dim3 extents,
                         Dim3 limits) {
  for (unsigned axis = 0; axis < 3; ++axis)
    if (extents[axis] == 0 || extents[axis] > limits[axis])
      refuse(kernel, what, ' ', toString(extents),
             " is empty or beyond the limit of ", toString(limits));
}

void checkLaunchShape(const Kernel &kernel, const LaunchShape &shape,
                      unsigned dynamicSharedLimit) {
  checkExtents(kernel, "grid", shape.grid, maxGridExtents);
  checkExtents(kernel, "block", shape.block, maxBlockExtents);
  uint64_t threadLimit = maxThreadsPerBlock;
  if (kernel.maxThreads)
    threadLimit = std::min(threadLimit, getVolume(*kernel.maxThreads));
  if (getVolume(shape.block) > threadLimit)
    refuse(kernel, "block ", toString(shape.block), " is beyond the limit of ",
           threadLimit, " threads");
  if (kernel.requiredThreads && shape.block != *kernel.requiredThreads)
    refuse(kernel, "block ", toString(shape.block), " differs from .reqntid ",
           toString(*kernel.requiredThreads));
  if (kernel.registersAtLaunch) {
    uint64_t threads = getVolume(shape.block);
    if (threads % (warpsPerGroup * warpSize))
      refuse(kernel, "setmaxnreg needs whole warpgroups, not ", threads,
             " threads");
    if (threads * kernel.registersAtLaunch > registersPerBlock)
      refuse(kernel, threads, " threads of ", kernel.registersAtLaunch,
             " registers are beyond the limit of ", registersPerBlock);
  }
  if (shape.dynamicSharedBytes > dynamicSharedLimit)
    refuse(kernel, shape.dynamicSharedBytes,
           " bytes of dynamic shared memory are beyond the limit of ",
           dynamicSharedLimit,
           " in CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES");
}

static unsigned countProcessors() {
  cpu_set_t processors;
  return sched_getaffinity(0, sizeof(processors), &processors) == 0
             ? CPU_COUNT(&processors)
             : 1;
}

void runBlocks(const Launch &launch,
               const std::function<Block &()> &addWorker) {
  uint64_t blocks = getVolume(launch.shape.grid);
  std::atomic<uint64_t> nextTurn = 0;
  std::mutex mutex;
  std::map<uint64_t, Fault> faults;

  auto work = [&](Block &block) {
    for (uint64_t turn; (turn = nextTurn++) < blocks;) {
      try {
        block.run(launch.seed % 2 ? blocks - 1 - turn : turn);
      } catch (const Fault &fault) {
        nextTurn = blocks;
        std::lock_guard lock(mutex);
        faults.emplace(turn, fault);
      }
    }
  };

  // Only the seed may decide the order of atomic operations.
  uint64_t workers = launch.kernel.hasAtomics
                         ? 1
                         : std::min<uint64_t>(blocks, countProcessors());
  std::vector<std::jthread> others;
  while (others.size() + 1 < workers)
    others.emplace_back(work, std::ref(addWorker()));
  work(addWorker());
  others.clear();

  if (!faults.empty())
    throw faults.begin()->second;
}

KernelStatistics runLaunch(const Launch &launch) {
  std::deque<Block> workers;
  runBlocks(launch, [&]() -> Block & { return workers.emplace_back(launch); });
  KernelStatistics statistics;
  for (const Block &worker : workers)
    statistics += worker.getStatistics();
  return statistics;
}

} // namespace attn::sim
