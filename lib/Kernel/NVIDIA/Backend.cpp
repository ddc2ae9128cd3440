//===- Backend.cpp - Kernels for every NVIDIA GPU from sm_80 on -----------===//

#include "Backend.h"

#include "ThreadBlock.h"
#include "Tilings.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::nvidia;

FailureOr<Tiling> GpuBackend::readMainTiling(Location loc,
                                             ArrayRef<int64_t> numbers) const {
  return readTiling(loc, numbers);
}

LogicalResult GpuBackend::forceTilings(Location loc, ArrayRef<int64_t> main,
                                       ArrayRef<int64_t> decoding) {
  if (!main.empty() && !(forcedMain = readMainTiling(loc, main)))
    return failure();
  if (!decoding.empty() && !(forcedDecoding = readTiling(loc, decoding)))
    return failure();
  return success();
}

Operation *GpuBackend::createContainer(ModuleOp module) const {
  ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
  return createKernelModule(builder, target);
}

std::unique_ptr<Workgroup>
GpuBackend::createWorkgroup(Location loc, const KernelShape &shape) const {
  Tiling tiling = chooseTiling(target, shape);
  if (shape.kind == KernelKind::Decoding)
    tiling = forcedDecoding.value_or(tiling);
  else if (shape.isMain() && forcedMain && forcedMain->stages == 0 &&
           shape.unitRows == 0)
    tiling = *forcedMain;
  auto block = std::make_unique<ThreadBlock>(loc, target, tiling, shape.element,
                                             splitsF32(target, shape));
  if (shape.widensKeys)
    block->widenColumnPanels();
  return block;
}

bool GpuBackend::hasSharedSum(const KernelShape &shape) const {
  return usesTensorCores(shape.element) && !needsTeams(shape);
}

int64_t GpuBackend::getMaxDecodingRows(const KernelShape &shape) const {
  // Each further block would read the wide rows again.
  return usesTensorCores(shape.element) && needsTeams(shape)
             ? chooseTiling(target, shape).rows
             : INT64_MAX;
}

bool GpuBackend::fitsBothKeyGradients(const KernelShape &shape) const {
  // In registers of one thread, for the fewest rows that a warp can have.
  constexpr int64_t kBudget = 160;
  int64_t columns =
      (shape.headSize + shape.valueSize) / chooseTiling(target, shape).teamSize;
  // The parts of the operands take 32 more than those of 16 bits.
  if (splitsF32(target, shape))
    return columns / 2 <= kBudget - 32;
  return (shape.element.isF32() ? columns / 4 : columns / 2) <= kBudget;
}

LogicalResult GpuBackend::checkLaunch(rt::LaunchOp op) const {
  constexpr int64_t kMaxParameters = 512;
  int64_t parameters = std::ssize(op.getScalars());
  for (Type buffer : op.getBuffers().getTypes())
    parameters += 1 + cast<MemRefType>(buffer).getRank();
  if (parameters > kMaxParameters)
    return emitError(op.getLoc(), "the kernel takes ")
           << parameters << " addresses, strides and scalars, above a GPU's "
           << "limit of " << kMaxParameters;
  int64_t bytes = op.getScratchBytes();
  if (bytes > target.sharedBytes)
    return emitError(op.getLoc(), "the kernel needs ")
           << bytes << " bytes of shared memory, above " << target.name
           << "'s limit of " << target.sharedBytes;
  return success();
}
