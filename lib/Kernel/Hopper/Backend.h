//===- Backend.h - Kernels for sm_90a -------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_BACKEND_H
#define ATTN_LIB_KERNEL_HOPPER_BACKEND_H

#include "Kernel/NVIDIA/Backend.h"

namespace mlir::attn::hopper {

/// Its main kernels use `wgmma` and TMA for 16-bit elements. All others are
/// those of any GPU.
std::unique_ptr<nvidia::GpuBackend> createBackend(const Target &target);

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_BACKEND_H
