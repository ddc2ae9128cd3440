//===- GenericKernel.h - The kernels of the ops around attention ----------===//

#ifndef ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H
#define ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H

#include "Kernel/Core/KernelModule.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// For an op on memrefs whose body `-attn-fuse` has checked.
void emitKernels(KernelModule &kernels, linalg::GenericOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_GENERICKERNEL_H
