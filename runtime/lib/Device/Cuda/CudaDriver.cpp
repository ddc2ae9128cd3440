//===- CudaDriver.cpp - The CUDA driver, loaded on demand -----------------===//

#include "Device/Cuda/CudaDriver.h"

namespace attn::runtime {

const CudaDriver &CudaDriver::get() {
  static const CudaDriver driver;
  return driver;
}

int CudaDriver::getSupportedVersion() const {
  int found = 0;
  CUresult result = cuDriverGetVersion(&found);
  // The toolkit's stub for linking. Its cuInit says the same: there is no GPU.
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return 0;
  if (result != CUDA_SUCCESS)
    throw Error(ATTN_UNAVAILABLE, "cuDriverGetVersion failed with ", result);
  if (found < 12000)
    throw Error(ATTN_UNAVAILABLE, "found a driver for CUDA ", found / 1000, ".",
                found % 1000 / 10, ", but 12.0 or later is required");
  return found;
}

static attn_status getStatus(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY:
    return ATTN_OUT_OF_MEMORY;
  case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return ATTN_UNAVAILABLE;
  default:
    return ATTN_DEVICE_ERROR;
  }
}

void CudaDriver::check(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS)
    return;
  attn_status status = getStatus(result);
  const char *name = nullptr, *description = nullptr;
  if (get().cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      get().cuGetErrorString(result, &description) != CUDA_SUCCESS)
    throw Error(status, function, " failed with ", result);
  throw Error(status, function, " failed with ", name, " (", description, ")");
}

} // namespace attn::runtime
