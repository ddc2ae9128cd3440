//===- Backend.h - Kernels for the CPU ------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_BACKEND_H
#define ATTN_LIB_KERNEL_CPU_BACKEND_H

#include "Kernel/Core/Backend.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::cpu {

std::unique_ptr<Backend> createBackend(const Target &target);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_BACKEND_H
