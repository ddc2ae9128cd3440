//===- CudaDriver.h - The CUDA driver, loaded on demand ---------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_CUDADRIVER_H
#define ATTN_RUNTIME_DEVICE_CUDA_CUDADRIVER_H

#include "Support/SharedLibrary.h"

#include <cuda.h>

namespace attn::runtime {

/// Only functions whose current symbols date from CUDA 12.0 or before.
struct CudaDriver {
  static constexpr const char *fileName = "libcuda.so.1";

  /// Loads the driver on first use.
  static const CudaDriver &get();

  /// Throws unless `result`, which `function` returned, is a success.
  static void check(CUresult result, const char *function);

  SharedLibrary library{fileName};
  ATTN_IMPORT(cuDriverGetVersion);
  int version = getSupportedVersion();
  ATTN_IMPORT(cuInit);
  CUresult initResult = cuInit(0);

  ATTN_IMPORT(cuCtxPopCurrent);
  ATTN_IMPORT(cuCtxPushCurrent);
  ATTN_IMPORT(cuCtxSynchronize);
  ATTN_IMPORT(cuDeviceGet);
  ATTN_IMPORT(cuDeviceGetAttribute);
  ATTN_IMPORT(cuDeviceGetCount);
  ATTN_IMPORT(cuDeviceGetName);
  ATTN_IMPORT(cuDevicePrimaryCtxRelease);
  ATTN_IMPORT(cuDevicePrimaryCtxRetain);
  ATTN_IMPORT(cuDeviceTotalMem);
  ATTN_IMPORT(cuEventCreate);
  ATTN_IMPORT(cuEventDestroy);
  ATTN_IMPORT(cuEventRecord);
  ATTN_IMPORT(cuFuncSetAttribute);
  ATTN_IMPORT(cuGetErrorName);
  ATTN_IMPORT(cuGetErrorString);
  ATTN_IMPORT(cuLaunchKernelEx);
  ATTN_IMPORT(cuMemAlloc);
  ATTN_IMPORT(cuMemFree);
  ATTN_IMPORT(cuMemFreeHost);
  ATTN_IMPORT(cuMemHostAlloc);
  ATTN_IMPORT(cuMemHostGetDevicePointer);
  ATTN_IMPORT(cuMemcpyDtoDAsync);
  ATTN_IMPORT(cuMemcpyDtoHAsync);
  ATTN_IMPORT(cuMemcpyHtoDAsync);
  ATTN_IMPORT(cuMemcpyPeerAsync);
  ATTN_IMPORT(cuMemsetD32Async);
  ATTN_IMPORT(cuModuleGetFunction);
  ATTN_IMPORT(cuModuleLoadData);
  ATTN_IMPORT(cuModuleLoadDataEx);
  ATTN_IMPORT(cuModuleUnload);
  ATTN_IMPORT(cuPointerGetAttribute);
  ATTN_IMPORT(cuStreamCreateWithPriority);
  ATTN_IMPORT(cuStreamDestroy);
  ATTN_IMPORT(cuStreamGetId);
  ATTN_IMPORT(cuStreamIsCapturing);
  ATTN_IMPORT(cuStreamQuery);
  ATTN_IMPORT(cuStreamSynchronize);
  ATTN_IMPORT(cuStreamWaitEvent);
  ATTN_IMPORT(cuStreamWriteValue32);
  ATTN_IMPORT(cuTensorMapEncodeTiled);

private:
  int getSupportedVersion() const;
};

/// Calls the driver and checks the result.
#define ATTN_CUDA(function, ...)                                               \
  CudaDriver::check(CudaDriver::get().function(__VA_ARGS__), #function)

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_CUDADRIVER_H
