//===- Memory.cpp - CUDA's allocations and copies -------------------------===//
//
// For copies, all host memory counts as pageable. A copy from it is staged at
// once and arrives later, and a copy to it returns when it is complete.
//
//===----------------------------------------------------------------------===//

#include "Driver/Driver.h"
#include "Profile/TimeModel.h"

#include <algorithm>
#include <atomic>
#include <cstring>

using namespace attn::sim;

static void checkHostPointer(const void *pointer) {
  if (GlobalMemory::isDeviceAddress(reinterpret_cast<uintptr_t>(pointer)))
    fail(CUDA_ERROR_INVALID_VALUE, pointer, " is not host memory");
}

/// Queues `work(bytes)` on a range, which must be valid both now and then.
template <typename Work>
static void enqueueOnRange(Driver &driver, CUstream stream, CUdeviceptr address,
                           size_t size, Work work) {
  if (size == 0)
    return;
  driver.memory.translate(address, size);
  driver.enqueue(stream, [&driver, address, size, work = std::move(work)] {
    work(driver.memory.translate(address, size));
  });
}

static void upload(Driver &driver, CUdeviceptr to, const void *from,
                   size_t size, CUstream stream) {
  checkHostPointer(from);
  if (driver.getStream(stream)->captured.capture)
    fail(CUDA_ERROR_NOT_SUPPORTED, "a copy from the host cannot be captured");
  const auto *first = static_cast<const std::byte *>(from);
  enqueueOnRange(driver, driver.getStream(stream), to, size,
                 [staged = std::vector(first, first + size)](std::byte *bytes) {
                   std::ranges::copy(staged, bytes);
                 });
}

static void download(Driver &driver, void *to, CUdeviceptr from, size_t size,
                     CUstream stream) {
  checkHostPointer(to);
  enqueueOnRange(driver, driver.getStream(stream), from, size,
                 [=](std::byte *bytes) { std::memcpy(to, bytes, size); });
  driver.synchronize(stream);
}

static void copyOnDevice(Driver &driver, CUdeviceptr to, CUdeviceptr from,
                         size_t size, CUstream stream) {
  if (size > 0)
    driver.memory.translate(from, size);
  if (to != from && std::max(to, from) - std::min(to, from) < size)
    fail(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
  enqueueOnRange(driver, driver.getStream(stream), to, size,
                 [=, &driver](std::byte *bytes) {
                   const GlobalMemory &memory = driver.memory;
                   copySparingly(bytes, memory.translate(from, size), size);
                   driver.record(modelCopy(
                       size, memory.find(from, size)->device,
                       memory.find(to, size)->device,
                       driver.scheduler.getRunningTask().context->device));
                 });
}

template <typename T>
static void fill(Driver &driver, CUdeviceptr to, T value, size_t count,
                 CUstream stream) {
  if (to % sizeof(T))
    fail(CUDA_ERROR_INVALID_VALUE, toHex(to), " is misaligned");
  enqueueOnRange(driver, driver.getStream(stream), to, count * sizeof(T),
                 [=, &driver](std::byte *bytes) {
                   if (value)
                     std::fill_n(reinterpret_cast<T *>(bytes), count, value);
                   else
                     clearSparingly(bytes, count * sizeof(T));
                   driver.record(modelMemset(count * sizeof(T)));
                 });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.checkIsNotCapturing();
    if (size == 0)
      fail(CUDA_ERROR_INVALID_VALUE, "cannot allocate 0 bytes");
    *address = driver.memory.allocate(driver.getCurrentContext()->device, size);
    if (!*address)
      decline(CUDA_ERROR_OUT_OF_MEMORY);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.drain(driver.getCurrentContext());
    if (address)
      driver.memory.free(address);
  });
}

/// By host address. Only the device that was current can reach the memory.
static std::map<void *, CUdeviceptr> &getMappedMemory() {
  return getGlobal<std::map<void *, CUdeviceptr>>();
}

static CUdeviceptr findMapped(void *host) {
  auto found = getMappedMemory().find(host);
  if (found == getMappedMemory().end())
    fail(CUDA_ERROR_INVALID_VALUE, host, " is not from cuMemHostAlloc");
  return found->second;
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned) {
  CUdeviceptr address = 0;
  if (CUresult status = cuMemAlloc(&address, size))
    return status;
  return callDriver(__func__, [&](Driver &driver) {
    *host = driver.memory.translate(address, size);
    getMappedMemory()[*host] = address;
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) {
  return callDriver(__func__, [&](Driver &) { *address = findMapped(host); });
}

CUresult cuMemFreeHost(void *host) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.drain(driver.getCurrentContext());
    driver.memory.free(findMapped(host));
    getMappedMemory().erase(host);
  });
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return callDriver(__func__, [&](Driver &driver) {
    *free = driver.memory.getFreeBytes(driver.getCurrentContext()->device);
    *total = driver.memory.bytesPerDevice;
  });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  return callDriver(__func__, [&](Driver &driver) {
    const GlobalMemory::Allocation *allocation = driver.memory.find(address, 1);
    if (!allocation)
      decline(CUDA_ERROR_INVALID_VALUE);
    auto answer = [&](auto result) {
      std::memcpy(value, &result, sizeof(result));
    };
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer(
          reinterpret_cast<uintptr_t>(driver.getDevice(allocation->device)));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer(CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer(allocation->device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(allocation->address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(allocation->size);
    default:
      fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported attribute ", int(attribute));
    }
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size,
                           CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    upload(driver, to, from, size, stream);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.synchronize(nullptr);
    upload(driver, to, from, size, nullptr);
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    download(driver, to, from, size, stream);
  });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoHAsync(to, from, size, nullptr);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                           CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    copyOnDevice(driver, to, from, size, stream);
  });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoDAsync(to, from, size, nullptr);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext,
                           CUdeviceptr from, CUcontext fromContext, size_t size,
                           CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.memory.checkOwner(to, size, driver.check(toContext)->device);
    driver.memory.checkOwner(from, size, driver.check(fromContext)->device);
    copyOnDevice(driver, to, from, size, stream);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                         CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    fill(driver, to, value, count, stream);
  });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                          CUstream stream) {
  return callDriver(__func__, [&](Driver &driver) {
    fill(driver, to, value, count, stream);
  });
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return cuMemsetD8Async(to, value, count, nullptr);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return cuMemsetD32Async(to, value, count, nullptr);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value,
                              unsigned flags) {
  return callDriver(__func__, [&](Driver &driver) {
    if (flags != CU_STREAM_WRITE_VALUE_DEFAULT)
      fail(CUDA_ERROR_NOT_SUPPORTED, "the flags ", flags, " are not simulated");
    if (to % sizeof(value))
      fail(CUDA_ERROR_INVALID_VALUE, toHex(to), " is misaligned");
    // The host may be watching the word.
    enqueueOnRange(
        driver, driver.getStream(stream), to, sizeof(value),
        [=](std::byte *bytes) {
          std::atomic_ref(*reinterpret_cast<cuuint32_t *>(bytes)).store(value);
        });
  });
}
