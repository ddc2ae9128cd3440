//===- GenericKernel.h - A kernel for any one linalg.generic --------------===//

#ifndef ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H
#define ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H

#include "Kernel/Core/KernelModule.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// For an op on memrefs whose body `-attn-fuse` has checked. It takes any
/// maps and reductions, where a `Nest` takes only the common ones.
void emitKernels(KernelModule &kernels, linalg::GenericOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H
