//===- Decompose.cpp - From attention to linalg ---------------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Dialect/Attn/Transforms/Shardings/EightBitQueries.h"
#include "Steps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::attn {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

template <typename Op>
static LogicalResult replace(Op op) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
    return op.emitOpError("can only be decomposed on tensors");
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  FailureOr<SmallVector<Value>> values = decompose(builder, op);
  if (failed(values))
    return failure();
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
    if (value)
      result.replaceAllUsesWith(
          builder.createOrFold<tensor::CastOp>(result.getType(), value));
  op.erase();
  return success();
}

namespace {
struct DecomposePass : attn::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    widenEightBitQueries(getOperation());
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      return TypeSwitch<Operation *, LogicalResult>(op)
          .Case<SdpaOp, SdpaBackwardOp, LocalSdpaOp, LocalSdpaPartialOp,
                LocalSdpaFinishOp, MergeOp, LocalSdpaBackwardOp,
                LocalStatisticsOp, LocalSdpaTermsOp, FinishGradientOp,
                LocalWeightSumsOp, LocalBiasBackwardOp, LocalCaptureBackwardOp,
                LocalRowBackwardOp, UpdateCacheOp, LocalUpdateCacheOp,
                UpdatePagesOp, LocalUpdatePagesOp, ScanOp, LocalScanOp,
                ScatterOp, LocalScatterOp>(
              [](auto typed) { return replace(typed); })
          .Default(success());
    });
    if (result.wasInterrupted())
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](FunctionOpInterface function) {
      std::ignore = runRegionDCE(rewriter, function->getRegions());
    });
  }
};
} // namespace
