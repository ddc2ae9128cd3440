//===- CpuDevice.cpp - The host as a device -------------------------------===//

#include "Device/Cpu/CpuDevice.h"
#include "Device/Cpu/OpenBlas.h"
#include "Device/Cpu/ThreadPool.h"
#include "Support/Error.h"

#include <cstdlib>
#include <cstring>
#include <sched.h>

namespace attn::runtime {

static attn_rt_cpu_level getCpuLevel() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4"))
    return ATTN_RT_CPU_AVX512;
  if (__builtin_cpu_supports("x86-64-v3"))
    return ATTN_RT_CPU_AVX2;
#endif
  return ATTN_RT_CPU_BASELINE;
}

namespace {
class CpuDevice final : public Device {
public:
  CpuDevice(int64_t threadCount, ThreadPool::Check check)
      : pool(threadCount, std::move(check)) {}

  attn_device_kind getKind() const override { return ATTN_DEVICE_CPU; }

  std::string describe() const override {
    constexpr const char *vectors[] = {"without AVX2", "with AVX2",
                                       "with AVX-512"};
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
      linesPerThread = std::max(
          linesPerThread, ceilDiv(kernel.scratch_bytes, sizeof(CacheLine)));
    scratch.resize(linesPerThread * pool.getThreadCount());
    pool.postponeCheck();
    return 0;
  }

  int64_t launch(const attn_rt_kernel &kernel, int64_t blocks,
                 std::span<int64_t> parameters) override {
    std::atomic<int64_t> scores = 0;
    pool.run(blocks, [&](int64_t block, int64_t thread) {
      scores += kernel.cpu(parameters.data(), block,
                           scratch.data() + thread * linesPerThread);
    });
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

  void prepareProducts() override { loadOpenBlas(); }
  void multiply(const Gemm &gemm, Address) override {
    multiplyOnCpu(gemm, pool);
  }

  void transfer(const Device &from, Address source, const Device &to,
                Address destination, int64_t bytes) override {
    std::memcpy(toPointer(destination), toPointer(source), bytes);
  }

private:
  struct alignas(64) CacheLine {
    std::byte bytes[64];
  };

  ThreadPool pool;
  std::vector<CacheLine> scratch;
  int64_t linesPerThread = 0;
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
                                        ThreadPool::Check check) {
  return std::make_unique<CpuDevice>(threadCount, std::move(check));
}

} // namespace attn::runtime
