//===- Gpu.h - What the ranks on one GPU share ------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_GPU_H
#define ATTN_RUNTIME_DEVICE_CUDA_GPU_H

#include "Device/Cuda/CudaDriver.h"
#include "Device/Device.h"
#include "attn/abi.h"

#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace attn::runtime {

/// Returns 0 without a driver or a device.
int getGpuCount();

/// Returns those of sm_80 or later, and throws if there is none.
std::vector<int> findUsableGpus();

/// Facts that the driver gives without creating a context.
struct GpuProperties {
  explicit GpuProperties(int ordinal);

  bool isUsable() const { return capability >= 80; }

  int ordinal;
  CUdevice device = 0;
  std::string name;
  int capability;
  int multiprocessors;
  int64_t memoryBytes;
  int64_t sharedBytes;
};

/// A GPU's primary context and the modules and events in it.
class Gpu : public std::enable_shared_from_this<Gpu> {
public:
  static std::shared_ptr<Gpu> get(int ordinal);

  explicit Gpu(int ordinal);
  Gpu(const Gpu &) = delete;
  ~Gpu();

  /// Makes the GPU's context current, and restores the caller's afterwards.
  class Scope {
  public:
    explicit Scope(const Gpu &gpu);
    Scope(const Scope &) = delete;
    ~Scope();
  };

  const GpuProperties &getProperties() const { return properties; }
  CUcontext getContext() const { return context; }

  /// Returns device memory for the runtime's own few bytes.
  std::shared_ptr<void> allocateShared(size_t bytes);
  MappedMemory allocateMapped(size_t bytes);

  /// Makes the kernel ready, and returns whether that took loading its module.
  bool load(const attn_rt_kernel &kernel);
  /// The kernel has to be loaded.
  CUfunction getFunction(const attn_rt_kernel &kernel);

  /// Lends an event. Waits that are already queued do not notice when its next
  /// borrower records it again.
  std::shared_ptr<CUevent_st> borrowEvent();

private:
  struct Module {
    CUmodule handle;
    std::map<std::string, CUfunction, std::less<>> functions;
  };

  GpuProperties properties;
  CUcontext context = nullptr;
  std::mutex mutex;
  std::map<int64_t, Module> modules; ///< By the id of their image.
  /// Apart from `mutex`, since loading a module may wait for the device.
  std::mutex eventMutex;
  std::vector<CUevent> idleEvents;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_GPU_H
