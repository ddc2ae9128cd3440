//===- Plans.h - Tile sizes for each architecture -------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_PLANS_H
#define ATTN_LIB_KERNEL_NVIDIA_PLANS_H

#include "../Workgroup.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::nvidia {

inline bool usesTensorCores(Type element) { return getByteWidth(element) == 2; }

/// Whether a thread has the registers to accumulate both dK and dV.
bool fitsBothKeyGradients(const KernelShape &shape);

/// The row of the target's table that fits `shape`.
Plan choosePlan(const Target &target, const KernelShape &shape);

/// Reads rows, columns, warps and perhaps stages. It reports a tile that cannot
/// be dealt out to its warps.
FailureOr<Plan> readPlan(Location loc, ArrayRef<int64_t> numbers,
                         bool isPipelined);

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_PLANS_H
