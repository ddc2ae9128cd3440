//===- GenerateKernels.cpp - From local attention to kernels --------------===//

#include "attn/Kernel/Passes.h"

#include "Attention.h"
#include "Generic.h"
#include "NVIDIA/Plans.h"
#include "attn/Analysis/IndexSet.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::attn {
#define GEN_PASS_DEF_GENERATEKERNELSPASS
#include "attn/Kernel/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

namespace {
class GenerateKernelsPass
    : public attn::impl::GenerateKernelsPassBase<GenerateKernelsPass> {
public:
  using Base::Base;
  void runOnOperation() override;

private:
  LogicalResult readOptions();
  LogicalResult checkSharedMemory();

  Target target;
  ForcedPlans forced;
};
} // namespace

LogicalResult GenerateKernelsPass::readOptions() {
  Location loc = getOperation().getLoc();
  llvm::Expected<Target> parsed = Target::parse(targetName);
  if (!parsed)
    return emitError(loc, llvm::toString(parsed.takeError()));
  target = *parsed;
  auto read = [&](ArrayRef<int64_t> numbers, bool isPipelined,
                  std::optional<Plan> &result) {
    if (numbers.empty())
      return success();
    FailureOr<Plan> given = nvidia::readPlan(loc, numbers, isPipelined);
    result = given;
    return LogicalResult(given);
  };
  return success(
      succeeded(read(*plan, target.hasHopperKernels(), forced.usual)) &&
      succeeded(read(*decodingPlan, /*isPipelined=*/false, forced.decoding)));
}

LogicalResult GenerateKernelsPass::checkSharedMemory() {
  WalkResult result = getOperation().walk([&](rt::LaunchOp op) -> WalkResult {
    int64_t bytes = op.getScratchBytes();
    if (!target.isGpu() || bytes <= target.sharedBytes)
      return success();
    return emitError(op.getLoc(), "the kernel needs ")
           << bytes << " bytes of shared memory, above " << target.name
           << "'s limit of " << target.sharedBytes;
  });
  return failure(result.wasInterrupted());
}

template <typename LocalOp>
static LogicalResult replaceAll(ModuleOp module, KernelModule &kernels) {
  SmallVector<LocalOp> ops;
  module.walk([&](LocalOp op) { ops.push_back(op); });
  for (LocalOp op : ops) {
    if (!op.hasPureBufferSemantics())
      return op.emitOpError("must be bufferized before kernels are generated");
    if (failed(checkSetsAreRuns(op)))
      return failure();
    emitKernels(kernels, op);
    op.erase();
  }
  return success();
}

template <typename... LocalOps>
static LogicalResult replaceEach(ModuleOp module, KernelModule &kernels) {
  return success((succeeded(replaceAll<LocalOps>(module, kernels)) && ...));
}

void GenerateKernelsPass::runOnOperation() {
  if (failed(readOptions()) || getOperation()
                                   .walk([](LocalSdpaBackwardOp op) {
                                     return WalkResult(checkDifferentiable(op));
                                   })
                                   .wasInterrupted())
    return signalPassFailure();
  if (!target.isGpu())
    getOperation().walk(widenOperands);
  KernelModule kernels(getOperation(), target, forced);
  if (failed(
          replaceEach<LocalSdpaOp, LocalSdpaPartialOp, LocalSdpaBackwardOp,
                      LocalBiasBackwardOp, LocalRowBackwardOp, MergeOp, ZerosOp,
                      TakeOp, PutOp, PickOp, PlaceOp, LocalUpdateCacheOp,
                      linalg::GenericOp>(getOperation(), kernels)) ||
      failed(checkSharedMemory()))
    return signalPassFailure();
  getOperation().walk([](VariantOp op) {
    if (op.use_empty())
      op.erase();
  });
}
