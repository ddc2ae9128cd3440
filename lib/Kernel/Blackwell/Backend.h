//===- Backend.h - Kernels for sm_100a and sm_103a ------------------------===//

#ifndef ATTN_LIB_KERNEL_BLACKWELL_BACKEND_H
#define ATTN_LIB_KERNEL_BLACKWELL_BACKEND_H

#include "Kernel/NVIDIA/Backend.h"

namespace mlir::attn::blackwell {

/// Its main kernels use `tcgen05` and TMA for 16-bit elements, up to the head
/// sizes 192 and 128. All others are those of any GPU.
std::unique_ptr<nvidia::GpuBackend> createBackend(const Target &target);

} // namespace mlir::attn::blackwell

#endif // ATTN_LIB_KERNEL_BLACKWELL_BACKEND_H
