//===- Indexing.h - Kernels for scans and scatters ------------------------===//

#ifndef ATTN_LIB_KERNEL_OPS_INDEXING_H
#define ATTN_LIB_KERNEL_OPS_INDEXING_H

#include "Kernel/Core/KernelModule.h"
#include "attn/Dialect/Attn/IR/Attn.h"

namespace mlir::attn {

/// These write the kernels for an op on memrefs, and their launches before it.
void emitKernels(KernelModule &kernels, LocalScanOp op);
void emitKernels(KernelModule &kernels, LocalScatterOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_INDEXING_H
