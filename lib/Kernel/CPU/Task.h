//===- Task.h - What all kernels of the CPU share -------------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_TASK_H
#define ATTN_LIB_KERNEL_CPU_TASK_H

#include "Limits.h"
#include "Tilings.h"

namespace mlir::attn::cpu {

/// Builds an `attn_rt_cpu_kernel`.
class Task : public Workgroup {
public:
  Expr takeParameter() override {
    return (parameters + parameterCount++).load();
  }
  Expr getBlockIndex() override {
    return getArgument(1).to(builder.getI32Type());
  }
  Pointer toPointer(Expr parameter, Type pointee) override;
  int64_t getThreadCount() const override { return 1; }
  bool prefetchesUpward() const override { return true; }
  int64_t getLaneCount() const override { return lanes; }
  int64_t getRowAlignment(Type stored) const override {
    return getByteWidth(stored);
  }
  OwningOpRef<LLVM::LLVMFuncOp> finish(Expr scoresComputed) override;

  void addToSums(Pointer sums, Expr offsets, Expr terms) override;
  void limitRows(function_ref<RowRange()> rows) override {
    limits.setRows(rows());
  }
  Rows foldAcrossThreads(Rows rows, Combiner) override { return rows; }

  /// A panel completes its fetch when it is used, and there is only one thread.
  void awaitPanels() override {}

  Expr exp2(Expr x) override;

  /// Scratch memory, which all code of the kernel may refer to.
  Pointer allocateArray(int64_t count, Type type);

protected:
  Task(Location loc, Tiling tiling, Type element, int64_t lanes,
       int64_t slotRows, int64_t columnStep);

private:
  Expr getArgument(unsigned index) {
    return {builder, function->getArgument(index)};
  }

  Pointer parameters;
  int64_t parameterCount = 0;

protected:
  int64_t lanes;
  Limits limits;
};

/// The first has vectors of rows, and the second few rows and vectors of
/// columns.
std::unique_ptr<Workgroup> createWideTask(Location loc, const Target &target,
                                          const KernelShape &shape);
std::unique_ptr<Workgroup> createNarrowTask(Location loc, const Target &target,
                                            const KernelShape &shape);

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_TASK_H
