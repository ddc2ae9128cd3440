//===- Attention.h - The kernels of local attention -----------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_H
#define ATTN_LIB_KERNEL_ATTENTION_H

#include "KernelModule.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// These write the kernels for an op on memrefs, and their launches before it.
void emitKernels(KernelModule &kernels, LocalSdpaOp op);
void emitKernels(KernelModule &kernels, LocalSdpaPartialOp op);
void emitKernels(KernelModule &kernels, LocalSdpaBackwardOp op);
void emitKernels(KernelModule &kernels, MergeOp op);
void emitKernels(KernelModule &kernels, ZerosOp op);
void emitKernels(KernelModule &kernels, TakeOp op);
void emitKernels(KernelModule &kernels, PutOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_H
