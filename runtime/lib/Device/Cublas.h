//===- Cublas.h - Matrix products on a GPU --------------------------------===//

#ifndef ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H
#define ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H

#include "Device/CublasApi.h"
#include "Device/Gemm.h"
#include "Device/Gpu.h"

namespace attn::runtime {

/// A cuBLAS handle. The first one loads the library.
class Cublas {
public:
  explicit Cublas(std::shared_ptr<Gpu> gpu);

  void multiply(const Gemm &gemm, CUstream stream);

private:
  std::shared_ptr<Gpu> gpu;
  std::shared_ptr<cublasContext> handle;
  CUstream currentStream = nullptr;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LIB_DEVICE_CUBLAS_H
