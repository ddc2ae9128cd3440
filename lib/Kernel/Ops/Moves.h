//===- Moves.h - Kernels that clear, pack and unpack tensors --------------===//

#ifndef ATTN_LIB_KERNEL_OPS_MOVES_H
#define ATTN_LIB_KERNEL_OPS_MOVES_H

#include "Kernel/Core/KernelModule.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// These write the kernel for an op on memrefs, and its launch before the op.
void emitKernels(KernelModule &kernels, ZerosOp op);
void emitKernels(KernelModule &kernels, TakeOp op);
void emitKernels(KernelModule &kernels, PutOp op);
void emitKernels(KernelModule &kernels, PickOp op);
void emitKernels(KernelModule &kernels, PlaceOp op);
void emitKernels(KernelModule &kernels, LocalUpdateCacheOp op);
void emitKernels(KernelModule &kernels, LocalUpdatePagesOp op);

/// Clears a tensor element by element, for rows of a dynamic length.
void emitElementZeros(KernelModule &kernels, ZerosOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_MOVES_H
