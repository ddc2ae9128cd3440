//===- GenerateKernels.cpp - From local attention to kernels --------------===//

#include "attn/Kernel/Passes.h"

#include "Attention.h"
#include "Generic.h"
#include "NVIDIA/Plans.h"
#include "attn/Analysis/IndexSet.h"
#include "attn/Analysis/Structured.h"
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
  LogicalResult checkLaunches();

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

LogicalResult GenerateKernelsPass::checkLaunches() {
  WalkResult result = getOperation().walk([&](rt::LaunchOp op) -> WalkResult {
    if (!target.isGpu())
      return success();
    constexpr int64_t kMaxParameters = 512;
    int64_t parameters = std::ssize(op.getScalars());
    for (Type buffer : op.getBuffers().getTypes())
      parameters += 1 + cast<MemRefType>(buffer).getRank();
    if (parameters > kMaxParameters)
      return emitError(op.getLoc(), "the kernel takes ")
             << parameters << " addresses, strides and scalars, above a GPU's "
             << "limit of " << kMaxParameters;
    int64_t bytes = op.getScratchBytes();
    if (bytes <= target.sharedBytes)
      return success();
    return emitError(op.getLoc(), "the kernel needs ")
           << bytes << " bytes of shared memory, above " << target.name
           << "'s limit of " << target.sharedBytes;
  });
  return failure(result.wasInterrupted());
}

/// Puts generics around a product of 16-bit matrices that convert to f32 and
/// back, as the CPU's BLAS has no other.
static void widenOperands(rt::MatmulOp op) {
  ImplicitLocOpBuilder before(op.getLoc(), op),
      after(op.getLoc(), op->getNextNode());
  IRRewriter rewriter(op.getContext());
  auto convert = [&](ImplicitLocOpBuilder &builder, Value from, Value to) {
    generalize(rewriter, linalg::CopyOp::create(builder, from, to));
  };
  for (OpOperand &operand : op->getOpOperands()) {
    Value narrow = operand.get();
    auto type = cast<MemRefType>(narrow.getType());
    if (getByteWidth(type.getElementType()) > 2)
      continue;
    Value wide = memref::AllocOp::create(
        before, memref::getMixedSizes(before, op.getLoc(), narrow),
        before.getF32Type(), type.getMemorySpace());
    if (!op.isDpsInit(&operand) || op.getAccumulate())
      convert(before, narrow, wide);
    if (op.isDpsInit(&operand))
      convert(after, wide, narrow);
    memref::DeallocOp::create(after, wide);
    operand.set(wide);
  }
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
                      LocalWeightSumsOp, LocalBiasBackwardOp,
                      LocalRowBackwardOp, MergeOp, ZerosOp, TakeOp, PutOp,
                      PickOp, PlaceOp, LocalUpdateCacheOp, linalg::GenericOp>(
              getOperation(), kernels)) ||
      failed(checkLaunches()))
    return signalPassFailure();
  getOperation().walk([](VariantOp op) {
    if (op.use_empty())
      op.erase();
  });
}
