//===- Generic.h - The kernels of the ops around attention ----------------===//

#ifndef ATTN_LIB_KERNEL_GENERIC_H
#define ATTN_LIB_KERNEL_GENERIC_H

#include "KernelModule.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// For an op on memrefs whose body `-attn-fuse` has checked.
void emitKernels(KernelModule &kernels, linalg::GenericOp op);

/// Puts generics around a product of 16-bit matrices that convert to f32 and
/// back, as the CPU's BLAS has no other.
void widenOperands(rt::MatmulOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_GENERIC_H
