//===- Backend.cpp - Kernels for sm_100a and sm_103a ----------------------===//

#include "Backend.h"

#include "Kernel/Hopper/Backend.h"
#include "TensorBlock.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::blackwell;

/// Tensor memory and shared memory have no room for wider heads.
static bool isSpecialized(const KernelShape &shape) {
  return hopper::suitsTma(shape) && shape.headSize <= 192 &&
         shape.valueSize <= 128;
}

/// The tiles are as wide as leave K and V two stages each, or as tensor memory
/// holds beside the sums, or as registers hold beside a bias.
static Tiling chooseTiling(const KernelShape &shape) {
  bool isForward = !shape.isMain() || shape.kind == KernelKind::Forward;
  int64_t columns = 128;
  if ((shape.headSize > 128 || (isForward && shape.biasBytes != 0)) &&
      !shape.widensKeys)
    columns = isForward && !shape.isSparse ? 80 : 64;
  Tiling tiling{(isForward ? 2 : 1) * kLanes, columns, /*warps=*/8,
                hopper::kMaxStages};
  // Shared memory limits this kernel, and a thread reads the statistics of each
  // of its columns from there. In a team it has half as many, but twice the
  // rows, for which only plain gradients leave the registers.
  if (shape.kind == KernelKind::KeyGradients && shape.hasPlainGradients)
    tiling.teamSize = 2;
  return tiling;
}

namespace {
class BlackwellBackend final : public nvidia::GpuBackend {
public:
  using GpuBackend::GpuBackend;

  std::unique_ptr<Workgroup>
  createWorkgroup(Location loc, const KernelShape &shape) const override {
    if (!isSpecialized(shape))
      return GpuBackend::createWorkgroup(loc, shape);
    return std::make_unique<TensorBlock>(loc, target, chooseTiling(shape),
                                         shape);
  }

  bool fitsBothKeyGradients(const KernelShape &shape) const override {
    return isSpecialized(shape) || GpuBackend::fitsBothKeyGradients(shape);
  }

private:
  FailureOr<Tiling> readMainTiling(Location loc,
                                   ArrayRef<int64_t>) const override {
    return emitError(loc) << target.name
                          << " has fixed tiles, and takes no plan";
  }
};
} // namespace

std::unique_ptr<nvidia::GpuBackend>
blackwell::createBackend(const Target &target) {
  return std::make_unique<BlackwellBackend>(target);
}
