//===- Backend.cpp - Kernels for sm_90a -----------------------------------===//

#include "Backend.h"

#include "BulkSum.h"
#include "Kernel/NVIDIA/Tilings.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

/// A consumer has up to 240 registers, or 160 if there are three.
static constexpr TilingRow kTilings[] = {
    {64,
     {192, 128, 12, 4},
     {192, 128, 12, 4},
     {128, 128, 8, 2},
     {128, 128, 8, 2}},
    {128,
     {128, 128, 8, 2},
     {128, 128, 8, 2},
     {128, 64, 8, 2},
     {128, 128, 8, 2}},
    {192, {128, 96, 8, 2}, {128, 96, 8, 2}, {128, 64, 8, 2}, {128, 64, 8, 2}},
    {256, {128, 64, 8, 2}, {128, 64, 8, 2}, {128, 64, 8, 2}, {128, 32, 8, 2}},
};

static Tiling withTwoConsumers(Tiling tiling) {
  return {2 * hopper::kWarpgroupRows, tiling.columns,
          2 * hopper::kWarpgroupWarps, tiling.stages};
}

/// The table is for plain attention. Others need registers and shared memory
/// that narrower tiles make room for.
static Tiling fitTiling(const KernelShape &shape) {
  Tiling tiling = lookUpTiling(kTilings, shape);
  auto narrowTo = [&](int64_t columns) {
    tiling.columns = std::min(tiling.columns, columns);
  };
  int64_t width = std::max(shape.headSize, shape.valueSize);
  bool hasBias = shape.biasBytes != 0;
  if (shape.widensKeys)
    return withTwoConsumers({0, shape.biasBytes == 4 ? 64 : 128, 0, 3});
  switch (shape.kind) {
  case KernelKind::Chunk:
    tiling.stages = hopper::kMaxStages;
    return withTwoConsumers(tiling);
  case KernelKind::Forward:
    // All consumers visit each tile of a list, so three waste more on its
    // edges.
    if (shape.isSparse)
      tiling = withTwoConsumers(tiling);
    if (shape.biasBytes == 4 || (hasBias && width > 128))
      narrowTo(shape.biasBytes == 4 && width > 192 ? 32 : 64);
    break;
  case KernelKind::KeyGradients:
    if (hasBias || shape.hasSoftcap)
      narrowTo(64);
    if (width > 128 &&
        (hasBias || (shape.hasScoreGradients &&
                     !(shape.sumsQueries && shape.hasPlainGradients))))
      narrowTo(32);
    break;
  default:
    if (hasBias)
      narrowTo(width > 128 ? 32 : 64);
  }
  return tiling;
}

bool hopper::suitsTma(const KernelShape &shape) {
  // A box has to hold a whole period of the swizzle.
  return (shape.isMain() || shape.kind == KernelKind::Chunk) &&
         usesTensorCores(shape.element) &&
         (!shape.widensKeys || shape.mayHaveEightBits) && shape.unitRows == 0 &&
         !needsTeams(shape) && shape.pageRows % kSquare == 0;
}

namespace {
class HopperBackend final : public GpuBackend {
public:
  using GpuBackend::GpuBackend;

  std::unique_ptr<Workgroup>
  createWorkgroup(Location loc, const KernelShape &shape) const override {
    if (!isSpecialized(shape))
      return GpuBackend::createWorkgroup(loc, shape);
    return std::make_unique<hopper::WarpSpecializedBlock>(
        loc, target, getTiling(shape), shape.element);
  }

  bool hasSharedSum(const KernelShape &shape) const override {
    return isSpecialized(shape) ? hopper::BulkSum::fits(getTiling(shape), shape)
                                : GpuBackend::hasSharedSum(shape);
  }
  const SumFormat &getSumFormat(bool mayTile) const override {
    return mayTile ? tiled : rowMajor;
  }

  /// A wide tile is still bound by memory, and reads K and V only once.
  int64_t getMaxDecodingRows(const KernelShape &shape) const override {
    return forcedDecoding || !usesTensorCores(shape.element)
               ? GpuBackend::getMaxDecodingRows(shape)
               : chooseTiling(target, shape).rows;
  }

private:
  /// With eight bits, a consumer holds two tiles of the output.
  static bool isSpecialized(const KernelShape &shape) {
    return hopper::suitsTma(shape) &&
           (!shape.widensKeys ||
            std::max(shape.headSize, shape.valueSize) <= 128);
  }
  Tiling getTiling(const KernelShape &shape) const {
    return forcedMain && shape.isMain() && !shape.widensKeys ? *forcedMain
                                                             : fitTiling(shape);
  }
  FailureOr<Tiling> readMainTiling(Location loc,
                                   ArrayRef<int64_t> numbers) const override;

  hopper::TiledFormat tiled;
};
} // namespace

FailureOr<Tiling>
HopperBackend::readMainTiling(Location loc, ArrayRef<int64_t> numbers) const {
  if (numbers.size() == 3 || numbers.size() == 4) {
    Tiling tiling{numbers[0], numbers[1], numbers[2],
                  numbers.size() == 4 ? numbers[3] : 2};
    if (llvm::is_contained({8, 12}, tiling.warps) &&
        tiling.rows == tiling.warps * hopper::kWarpRows &&
        isTileExtent(tiling.columns, 16) && tiling.stages >= 1 &&
        tiling.stages <= hopper::kMaxStages)
      return tiling;
  }
  return emitError(loc,
                   "a plan for sm_90a is rows,columns,warps[,stages]: 8 or 12 "
                   "warps with 16 rows each, up to 256 columns in steps of 16, "
                   "and 1 to 4 stages; got ")
         << numbers;
}

std::unique_ptr<GpuBackend> hopper::createBackend(const Target &target) {
  return std::make_unique<HopperBackend>(target);
}
