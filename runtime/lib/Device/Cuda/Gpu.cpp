//===- Gpu.cpp - What the ranks on one GPU share --------------------------===//

#include "Device/Cuda/Gpu.h"
#include "Support/SharedByKey.h"

#include <cstring>

namespace attn::runtime {

int getGpuCount() {
  // A driver that is present but broken or old is an error, not an absence.
  static const bool hasDriver = dlopen(CudaDriver::fileName, RTLD_NOW);
  if (!hasDriver)
    return 0;
  CUresult result = CudaDriver::get().initResult;
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
    return 0;
  CudaDriver::check(result, "cuInit");
  int count = 0;
  ATTN_CUDA(cuDeviceGetCount, &count);
  return count;
}

GpuProperties::GpuProperties(int ordinal) : ordinal(ordinal) {
  int count = getGpuCount();
  if (count == 0)
    throw Error(ATTN_UNAVAILABLE, "there is no CUDA driver or no GPU");
  require(ordinal >= 0 && ordinal < count, "there is no GPU ", ordinal,
          " among the ", count, " present");
  ATTN_CUDA(cuDeviceGet, &device, ordinal);

  auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    ATTN_CUDA(cuDeviceGetAttribute, &value, attribute, device);
    return value;
  };
  capability = 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  sharedBytes = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);

  char text[256] = {};
  ATTN_CUDA(cuDeviceGetName, text, sizeof(text) - 1, device);
  name = text;
  size_t bytes = 0;
  ATTN_CUDA(cuDeviceTotalMem, &bytes, device);
  memoryBytes = int64_t(bytes);
}

std::vector<int> findUsableGpus() {
  std::vector<int> gpus;
  for (int gpu = 0; gpu < getGpuCount(); ++gpu)
    if (GpuProperties(gpu).isUsable())
      gpus.push_back(gpu);
  if (gpus.empty())
    throw Error(ATTN_UNAVAILABLE, "found no GPU of sm_80 or later");
  return gpus;
}

std::shared_ptr<Gpu> Gpu::get(int ordinal) {
  return getSharedByKey<Gpu>(ordinal, ordinal);
}

Gpu::Gpu(int ordinal) : properties(ordinal) {
  ATTN_CUDA(cuDevicePrimaryCtxRetain, &context, properties.device);
}

Gpu::~Gpu() {
  deferErrors([&] {
    Scope scope(*this);
    for (auto &[id, module] : modules)
      ATTN_CUDA(cuModuleUnload, module.handle);
    for (CUevent event : idleEvents)
      ATTN_CUDA(cuEventDestroy, event);
  });
  deferErrors([&] { ATTN_CUDA(cuDevicePrimaryCtxRelease, properties.device); });
}

Gpu::Scope::Scope(const Gpu &gpu) { ATTN_CUDA(cuCtxPushCurrent, gpu.context); }

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  deferErrors([&] { ATTN_CUDA(cuCtxPopCurrent, &popped); });
}

std::shared_ptr<void> Gpu::allocateShared(size_t bytes) {
  Scope scope(*this);
  CUdeviceptr data = 0;
  ATTN_CUDA(cuMemAlloc, &data, bytes);
  return {reinterpret_cast<void *>(data),
          [gpu = shared_from_this(), data](void *) {
            deferErrors([&] {
              Scope scope(*gpu);
              ATTN_CUDA(cuMemFree, data);
            });
          }};
}

MappedMemory Gpu::allocateMapped(size_t bytes) {
  Scope scope(*this);
  void *data = nullptr;
  ATTN_CUDA(cuMemHostAlloc, &data, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  std::shared_ptr<void> owner(data, [gpu = shared_from_this()](void *old) {
    deferErrors([&] {
      Scope scope(*gpu);
      ATTN_CUDA(cuMemFreeHost, old);
    });
  });
  std::memset(data, 0, bytes);
  CUdeviceptr address = 0;
  ATTN_CUDA(cuMemHostGetDevicePointer, &address, data, 0);
  return {owner, address};
}

static CUmodule loadModule(const attn_rt_image &image) {
  const CudaDriver &driver = CudaDriver::get();
  CUmodule module = nullptr;
  // A cubin suits one family of chips, and drivers as new as its assembler.
  if (image.cubin &&
      driver.cuModuleLoadData(&module, image.cubin) == CUDA_SUCCESS)
    return module;

  char log[2048] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER,
                            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
  try {
    ATTN_CUDA(cuModuleLoadDataEx, &module, image.ptx, std::size(options),
              options, values);
  } catch (const Error &error) {
    throw Error(error.status, error.what(), *log ? ": " : "", log);
  }
  return module;
}

bool Gpu::load(const attn_rt_kernel &kernel) {
  std::lock_guard lock(mutex);
  int64_t id = kernel.image->id;
  bool isNew = !modules.contains(id);
  if (!isNew && modules[id].functions.contains(kernel.name))
    return false;

  Scope scope(*this);
  if (isNew)
    modules[id].handle = loadModule(*kernel.image);
  Module &module = modules[id];
  CUfunction function = nullptr;
  ATTN_CUDA(cuModuleGetFunction, &function, module.handle, kernel.name);
  if (kernel.scratch_bytes)
    ATTN_CUDA(cuFuncSetAttribute, function,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              int(kernel.scratch_bytes));
  module.functions[kernel.name] = function;
  return isNew;
}

CUfunction Gpu::getFunction(const attn_rt_kernel &kernel) {
  std::lock_guard lock(mutex);
  auto &functions = modules.at(kernel.image->id).functions;
  auto found = functions.find(kernel.name);
  requireOfLibrary(found != functions.end(), "it launches ", kernel.name,
                   " only when it runs for real");
  return found->second;
}

std::shared_ptr<CUevent_st> Gpu::borrowEvent() {
  CUevent event = nullptr;
  if (std::lock_guard lock(eventMutex); !idleEvents.empty()) {
    event = idleEvents.back();
    idleEvents.pop_back();
  }
  if (!event) {
    Scope scope(*this);
    ATTN_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  }
  return {event, [gpu = shared_from_this()](CUevent returned) {
            deferErrors([&] {
              std::lock_guard lock(gpu->eventMutex);
              gpu->idleEvents.push_back(returned);
            });
          }};
}

} // namespace attn::runtime
