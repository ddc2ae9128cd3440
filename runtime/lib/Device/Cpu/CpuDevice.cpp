//===- CpuDevice.cpp - The host as a device -------------------------------===//

#include "Device/Cpu/CpuDevice.h"
#include "Device/Cpu/CpuLevel.h"
#include "Device/Cpu/Products.h"
#include "Device/Cpu/ThreadPool.h"
#include "Support/Error.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sched.h>
#include <unordered_map>

namespace attn::runtime {

namespace {
class CpuDevice final : public Device {
public:
  CpuDevice(int64_t threadCount, ThreadPool::Check check,
            attn_parallel_for borrow)
      : pool(threadCount, std::move(check), borrow), tallies(threadCount) {}

  attn_device_kind getKind() const override { return ATTN_DEVICE_CPU; }

  std::string describe() const override {
    constexpr const char *vectors[] = {"without AVX2", "with AVX2",
                                       "with AVX-512", "with AVX512-BF16"};
    return concat("a CPU ", vectors[getCpuLevel()]);
  }

  bool canRun(const attn_rt_target_build &build) const override {
    return build.device_kind == ATTN_RT_CPU && build.level <= getCpuLevel();
  }

  int64_t getConcurrency() const override { return pool.getThreadCount(); }

  void *allocate(size_t bytes) override {
    return std::aligned_alloc(allocationAlignment,
                              roundUp(bytes, allocationAlignment));
  }
  void deallocate(void *data) override { std::free(data); }

  MappedMemory allocateMapped(size_t bytes) override {
    std::shared_ptr<void> data =
        std::make_shared<uint64_t[]>(ceilDiv(bytes, sizeof(uint64_t)));
    return {data, toAddress(data.get())};
  }

  void upload(void *device, const void *host, size_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void download(void *host, const void *device, size_t bytes) override {
    std::memcpy(host, device, bytes);
  }

  int64_t prepare(std::span<const attn_rt_kernel> kernels) override {
    for (const attn_rt_kernel &kernel : kernels)
      reserveScratch(kernel.scratch_bytes);
    // An interrupted call leaves its counts.
    std::ranges::fill(tallies, Tally());
    pool.postponeCheck();
    return 0;
  }

  int64_t launch(const attn_rt_kernel &kernel, int64_t blocks,
                 std::span<int64_t> parameters) override {
    pool.run(
        blocks,
        [&](int64_t block, int64_t thread) {
          tallies[thread].scores +=
              kernel.cpu(parameters.data(), block, getScratch(thread));
        },
        &histories[kernel.cpu]);
    int64_t scores = 0;
    for (Tally &tally : tallies)
      scores += std::exchange(tally.scores, 0);
    return scores;
  }

  void store(Address destination, std::span<const int32_t> words) override {
    upload(toPointer(destination), words.data(), words.size_bytes());
  }

  void copy(std::span<const StridedCopy> copies) override {
    for (const StridedCopy &each : copies)
      each.runOnHost();
  }

  void sum(const StridedSum &sum) override {
    constexpr int64_t perBlock = 1 << 15;
    int64_t count = sum.getItemCount();
    pool.run(ceilDiv(count, perBlock), [&](int64_t block, int64_t) {
      sum.runOnHost(block * perBlock, std::min((block + 1) * perBlock, count));
    });
  }

  void prepareProducts() override {
    reserveScratch(ProductBlock::scratchBytes);
  }
  void multiply(const Gemm &gemm, Address) override {
    multiplyOnCpu(gemm, getCpuLevel(), pool,
                  [this](int64_t thread) { return getScratch(thread); });
  }

  void transfer(const Device &from, Address source, const Device &to,
                Address destination, int64_t bytes) override {
    std::memcpy(toPointer(destination), toPointer(source), bytes);
  }

private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  /// A line that threads share would move between their cores for each block.
  struct alignas(CacheLine) Tally {
    int64_t scores = 0;
  };

  void reserveScratch(int64_t bytes) {
    int64_t lines = std::max(linesPerThread, ceilDiv(bytes, sizeof(CacheLine)));
    scratch.resize(lines * pool.getThreadCount());
    linesPerThread = lines;
  }
  void *getScratch(int64_t thread) {
    return scratch.data() + thread * linesPerThread;
  }

  ThreadPool pool;
  std::vector<Tally> tallies;
  std::vector<CacheLine> scratch;
  int64_t linesPerThread = 0;
  std::unordered_map<attn_rt_cpu_kernel *, ThreadPool::History> histories;
};
} // namespace

int64_t getCoreCount() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
  return std::max(1U, std::thread::hardware_concurrency());
}

std::string describeCores() {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof(cores), &cores);
  return {reinterpret_cast<const char *>(&cores), sizeof(cores)};
}

std::unique_ptr<Device> createCpuDevice(int64_t threadCount,
                                        ThreadPool::Check check,
                                        attn_parallel_for borrow) {
  return std::make_unique<CpuDevice>(threadCount, std::move(check), borrow);
}

} // namespace attn::runtime
