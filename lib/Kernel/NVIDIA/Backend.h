//===- Backend.h - Kernels for every NVIDIA GPU from sm_80 on -------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_BACKEND_H
#define ATTN_LIB_KERNEL_NVIDIA_BACKEND_H

#include "Kernel/Core/Backend.h"
#include "attn/Kernel/Target.h"

namespace mlir::attn::nvidia {

/// Its products are `mma.sync` for 16-bit elements and on some chips for f32,
/// and FMA for the others.
class GpuBackend : public Backend {
public:
  explicit GpuBackend(const Target &target) : target(target) {}

  /// For tuning: replaces the tilings of the main kernels and of decoding with
  /// those that the numbers give. An empty list changes nothing.
  LogicalResult forceTilings(Location loc, ArrayRef<int64_t> main,
                             ArrayRef<int64_t> decoding);

  Operation *createContainer(ModuleOp module) const override;
  std::unique_ptr<Workgroup>
  createWorkgroup(Location loc, const KernelShape &shape) const override;
  int64_t getMaxDecodingRows(const KernelShape &shape) const override;
  bool hasSharedSum(const KernelShape &shape) const override;
  const SumFormat &getSumFormat(bool) const override { return rowMajor; }
  bool fitsBothKeyGradients(const KernelShape &shape) const override;
  bool isManyThreaded() const override { return true; }
  /// Most of the L2 cache of an A100 or an H100.
  int64_t getSharedCacheBytes() const override { return 32 << 20; }
  int64_t getAccessBytes() const override { return 16; }
  bool hasCostlyLaunches() const override { return true; }
  LogicalResult checkLaunch(rt::LaunchOp op) const override;

protected:
  /// Checks the numbers that are forced on the main kernels.
  virtual FailureOr<Tiling> readMainTiling(Location loc,
                                           ArrayRef<int64_t> numbers) const;

  Target target;
  std::optional<Tiling> forcedMain, forcedDecoding;
  SumFormat rowMajor;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_BACKEND_H
