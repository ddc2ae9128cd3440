//===- Grouping.h - Which ops around attention share a launch -------------===//

#ifndef ATTN_LIB_KERNEL_OPS_GROUPING_H
#define ATTN_LIB_KERNEL_OPS_GROUPING_H

#include "Kernel/Core/KernelModule.h"

namespace mlir::attn {

/// Replaces the `linalg.generic`s on memrefs that can be part of a `Nest` by
/// launches, and leaves the others.
void replaceNests(KernelModule &kernels, ModuleOp module);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_GROUPING_H
