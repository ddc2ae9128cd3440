//===- KernelModule.h - The kernels of one target -------------------------===//

#ifndef ATTN_LIB_KERNEL_KERNELMODULE_H
#define ATTN_LIB_KERNEL_KERNELMODULE_H

#include "Workgroup.h"
#include "attn/Kernel/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::attn {

/// For tuning: plans that replace those of a GPU's table.
struct ForcedPlans {
  std::optional<Plan> usual, decoding;
};

/// The only place where schedules meet a particular target.
class KernelModule {
public:
  KernelModule(ModuleOp module, Target target, ForcedPlans forced);

  std::unique_ptr<Workgroup> createWorkgroup(Location loc,
                                             const KernelShape &shape) const;

  /// Adds `kernel` unless its like is there, and returns the one to launch.
  SymbolRefAttr insert(StringRef name, OwningOpRef<LLVM::LLVMFuncOp> kernel);

  bool isGpu() const { return target.isGpu(); }
  /// Nothing if a kernel of this shape has no `SharedSum`.
  std::optional<SumFormat> getSumFormat(const KernelShape &shape) const;
  bool fitsBothKeyGradients(const KernelShape &shape) const;

private:
  Plan getGpuPlan(const KernelShape &shape) const;

  Target target;
  ForcedPlans forced;
  SymbolTable container;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_KERNELMODULE_H
