//===- TensorMap.h - How a GPU's copy engine sees a view --------*- C++ -*-===//

#ifndef ATTN_RUNTIME_DEVICE_CUDA_TENSORMAP_H
#define ATTN_RUNTIME_DEVICE_CUDA_TENSORMAP_H

#include "Device/Cuda/CudaDriver.h"
#include "Layout/View.h"

namespace attn::runtime {

/// Has the bytes of a kernel's parameter.
struct TensorMap {
  TensorMap(const attn_rt_tensor_map &request, const View &view);

  CUtensorMap encoded = {};
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_DEVICE_CUDA_TENSORMAP_H
