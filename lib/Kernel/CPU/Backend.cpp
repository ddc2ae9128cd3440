//===- Backend.cpp - Kernels for the CPU ----------------------------------===//

#include "Backend.h"

#include "Task.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
class OrderedFormat final : public SumFormat {
  bool isOrdered() const override { return true; }
};

class CpuBackend final : public Backend {
public:
  explicit CpuBackend(const Target &target) : target(target) {}

  Operation *createContainer(ModuleOp module) const override { return module; }
  std::unique_ptr<Workgroup>
  createWorkgroup(Location loc, const KernelShape &shape) const override {
    return (cpu::isNarrow(shape) ? cpu::createNarrowTask
                                 : cpu::createWideTask)(loc, target, shape);
  }
  int64_t getMaxDecodingRows(const KernelShape &) const override {
    return cpu::kNarrowRows;
  }
  bool hasSharedSum(const KernelShape &) const override { return true; }
  const SumFormat &getSumFormat(bool) const override { return format; }
  bool fitsBothKeyGradients(const KernelShape &) const override { return true; }
  bool isManyThreaded() const override { return false; }
  /// Tiles are sized for a core's own caches.
  int64_t getSharedCacheBytes() const override { return 0; }
  LogicalResult checkLaunch(rt::LaunchOp) const override { return success(); }

private:
  Target target;
  OrderedFormat format;
};
} // namespace

std::unique_ptr<Backend> cpu::createBackend(const Target &target) {
  return std::make_unique<CpuBackend>(target);
}
