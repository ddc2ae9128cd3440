//===- Attention.h - The kernels of local attention -----------------------===//

#ifndef ATTN_LIB_KERNEL_ATTENTION_ATTENTION_H
#define ATTN_LIB_KERNEL_ATTENTION_ATTENTION_H

#include "Kernel/Core/KernelModule.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// These write the kernels for an op on memrefs, and their launches before it.
void emitKernels(KernelModule &kernels, LocalSdpaOp op);
void emitKernels(KernelModule &kernels, LocalSdpaPartialOp op);
void emitKernels(KernelModule &kernels, LocalSdpaFinishOp op);
void emitKernels(KernelModule &kernels, LocalSdpaBackwardOp op);
void emitKernels(KernelModule &kernels, MergeOp op);
void emitKernels(KernelModule &kernels, LocalStatisticsOp op);
void emitKernels(KernelModule &kernels, LocalSdpaTermsOp op);
void emitKernels(KernelModule &kernels, FinishGradientOp op);
void emitKernels(KernelModule &kernels, LocalWeightSumsOp op);
void emitKernels(KernelModule &kernels, LocalBiasBackwardOp op);
void emitKernels(KernelModule &kernels, LocalCaptureBackwardOp op);
void emitKernels(KernelModule &kernels, LocalRowBackwardOp op);

/// Reports why the kernels of a backward op cannot be written, if they cannot.
LogicalResult checkDifferentiable(const Backend &backend,
                                  LocalAttentionOpInterface op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_ATTENTION_ATTENTION_H
