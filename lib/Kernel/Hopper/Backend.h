//===- Backend.h - Kernels for sm_90a -------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_BACKEND_H
#define ATTN_LIB_KERNEL_HOPPER_BACKEND_H

#include "Kernel/NVIDIA/Backend.h"

namespace mlir::attn::hopper {

/// Whether the tensor cores can take the operands as TMA brings them.
bool suitsTma(const KernelShape &shape);

/// Its main kernels use `wgmma` and TMA for 16-bit elements. All others are
/// those of any GPU.
std::unique_ptr<nvidia::GpuBackend> createBackend(const Target &target);

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_BACKEND_H
