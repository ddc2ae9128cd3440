//===- Devices.cpp - CUDA's devices and contexts --------------------------===//

#include "Driver/Driver.h"

#include <cstdio>
#include <cstring>

using namespace attn::sim;

static int getAttribute(CUdevice_attribute attribute, const CUctx_st &device) {
  const Chip &chip = *device.chip;
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return chip.capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return chip.capability % 10;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return defaultSharedLimit;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return chip.sharedPerBlock;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    return chip.sharedPerMultiprocessor;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return Driver::get().settings.multiprocessors;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return chip.threadsPerMultiprocessor;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
    return chip.blocksPerMultiprocessor;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return maxThreadsPerBlock;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return warpSize;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return maxBlockExtents[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return maxGridExtents[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "unsupported attribute ", int(attribute));
  }
}

CUresult cuDriverGetVersion(int *version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  driver.isInitialized = !driver.settings.devices.empty();
  return driver.isInitialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  return callDriver(__func__, [&](Driver &driver) {
    *count = driver.settings.devices.size();
  });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return callDriver(__func__, [&](Driver &driver) {
    *device = driver.getDevice(ordinal)->device;
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    *value = getAttribute(attribute, *driver.getDevice(device));
  });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    std::snprintf(name, size, "Simulated sm_%u",
                  driver.getDevice(device)->chip->capability);
  });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    *uuid = {};
    std::snprintf(uuid->bytes, sizeof(uuid->bytes), "simulated-%u",
                  driver.getDevice(device)->device);
  });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    driver.getDevice(device);
    *bytes = driver.memory.bytesPerDevice;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    *context = driver.getDevice(device);
    ++(*context)->references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return callDriver(__func__, [&](Driver &driver) {
    CUcontext context = driver.getDevice(device);
    if (context->references == 0)
      fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (context->references == 1)
      driver.drain(context);
    if (--context->references > 0)
      return;
    driver.memory.freeAll(device);
    context->stickyError = CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return callDriver(__func__,
                    [&](Driver &) { Driver::getContextStack().push(context); });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return callDriver(__func__, [&](Driver &) {
    CUcontext popped = Driver::getContextStack().pop();
    if (!popped)
      fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (context)
      *context = popped;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return callDriver(__func__, [&](Driver &) {
    Driver::getContextStack().pop();
    if (context)
      Driver::getContextStack().push(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return callDriver(__func__, [&](Driver &) {
    *context = Driver::getContextStack().getTop();
  });
}

CUresult cuCtxSynchronize() {
  return callDriver(__func__, [&](Driver &driver) {
    driver.drain(driver.getCurrentContext());
    driver.getCurrentContext();
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  return callDriver(__func__, [&](Driver &driver) {
    auto isReachable = driver.getCurrentContext()
                           ->reachableDevices[driver.check(peer)->device];
    if (isReachable)
      decline(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    isReachable = true;
  });
}
