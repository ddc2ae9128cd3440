//===- GenerateKernels.cpp - From local attention to kernels --------------===//

#include "attn/Kernel/Passes.h"

#include "Kernel/Attention/Attention.h"
#include "Kernel/Blackwell/Backend.h"
#include "Kernel/CPU/Backend.h"
#include "Kernel/Hopper/Backend.h"
#include "Kernel/Ops/GenericKernel.h"
#include "Kernel/Ops/Grouping.h"
#include "Kernel/Ops/Indexing.h"
#include "Kernel/Ops/Moves.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/IndexSet.h"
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
  /// Null after an error in the options.
  std::unique_ptr<Backend> createBackend();
};
} // namespace

std::unique_ptr<Backend> GenerateKernelsPass::createBackend() {
  Location loc = getOperation().getLoc();
  llvm::Expected<Target> target = Target::parse(targetName);
  if (!target) {
    emitError(loc, llvm::toString(target.takeError()));
    return nullptr;
  }
  if (target->kind == Target::Cpu)
    return cpu::createBackend(*target);
  std::unique_ptr<nvidia::GpuBackend> gpu =
      target->kind == Target::Hopper ? hopper::createBackend(*target)
      : target->kind == Target::Blackwell
          ? blackwell::createBackend(*target)
          : std::make_unique<nvidia::GpuBackend>(*target);
  if (failed(gpu->forceTilings(loc, *plan, *decodingPlan)))
    return nullptr;
  return gpu;
}

/// Runs `check` on every op of its parameter's type, until one fails.
template <typename Op>
static LogicalResult checkEach(ModuleOp module,
                               function_ref<LogicalResult(Op)> check) {
  return failure(module.walk([&](Op op) { return WalkResult(check(op)); })
                     .wasInterrupted());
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
  std::unique_ptr<Backend> backend = createBackend();
  if (!backend || failed(checkEach<LocalAttentionOpInterface>(
                      getOperation(), [&](LocalAttentionOpInterface op) {
                        return checkDifferentiable(*backend, op);
                      })))
    return signalPassFailure();
  KernelModule kernels(getOperation(), *backend);
  replaceNests(kernels, getOperation());
  if (failed(
          replaceEach<LocalSdpaOp, LocalSdpaPartialOp, LocalSdpaFinishOp,
                      LocalSdpaBackwardOp, LocalStatisticsOp, LocalSdpaTermsOp,
                      FinishGradientOp, LocalWeightSumsOp, LocalBiasBackwardOp,
                      LocalCaptureBackwardOp, LocalRowBackwardOp, MergeOp,
                      ZerosOp, TakeOp, PutOp, PickOp, PlaceOp,
                      LocalUpdateCacheOp, LocalUpdatePagesOp, LocalScanOp,
                      LocalScatterOp, linalg::GenericOp>(getOperation(),
                                                         kernels)) ||
      failed(checkEach<rt::LaunchOp>(getOperation(), [&](rt::LaunchOp op) {
        return backend->checkLaunch(op);
      })))
    return signalPassFailure();
  getOperation().walk([](VariantOp op) {
    if (op.use_empty())
      op.erase();
  });
}
