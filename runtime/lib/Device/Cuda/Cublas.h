//===- Cublas.h - Matrix products on a GPU --------------------------------===//

#ifndef ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H
#define ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H

#include "Device/Cuda/CublasApi.h"
#include "Device/Cuda/Gpu.h"
#include "Device/Gemm.h"

namespace attn::runtime {

/// A cuBLAS handle. The first one loads the library.
class Cublas {
public:
  explicit Cublas(std::shared_ptr<Gpu> gpu);

  /// Without scratch memory from its caller, cuBLAS would allocate some for
  /// each CUDA graph, outside the caller's allocator.
  static int64_t getScratchBytes(const Gpu &gpu);

  void multiply(const Gemm &gemm, CUstream stream, Address scratch);

private:
  std::shared_ptr<Gpu> gpu;
  std::shared_ptr<cublasContext> handle;
  CUstream currentStream = nullptr;
  Address currentScratch = 0;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H
