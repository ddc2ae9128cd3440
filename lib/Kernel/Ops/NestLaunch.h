//===- NestLaunch.h - One launch for some nests ---------------------------===//

#ifndef ATTN_LIB_KERNEL_OPS_NESTLAUNCH_H
#define ATTN_LIB_KERNEL_OPS_NESTLAUNCH_H

#include "Kernel/Core/KernelModule.h"
#include "Nest.h"

namespace mlir::attn {

/// Emits a launch where `host` inserts. The nests must be independent, since
/// each gets a range of the blocks.
void launchNests(KernelModule &kernels, ImplicitLocOpBuilder &host,
                 ArrayRef<Nest> nests);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_OPS_NESTLAUNCH_H
