//===- Task.h - A workgroup on one CPU thread -----------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_TASK_H
#define ATTN_LIB_KERNEL_CPU_TASK_H

#include "Kernel/Core/Workgroup.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::cpu {

std::unique_ptr<Workgroup> createTask(Location loc, const Target &target,
                                      const KernelShape &shape);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_TASK_H
