//===- Bufferize.cpp - One-Shot Bufferize into device memory --------------===//

#include "attn/Conversion/Passes.h"

#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

namespace {
struct BufferizePass : attn::impl::BufferizePassBase<BufferizePass> {
  void runOnOperation() override {
    if (getOperation()
            .walk([](ShardableOpInterface op) -> WalkResult {
              return op.emitOpError("is on whole tensors, in a function that "
                                    "is marked as partitioned");
            })
            .wasInterrupted())
      return signalPassFailure();

    // Upstream's pass has no option for the memory space.
    bufferization::OneShotBufferizationOptions options;
    options.defaultMemorySpaceFn = [](TensorType type) {
      return rt::getDeviceMemorySpace(type.getContext());
    };
    // Kernels read the captures, and not the host.
    options.opFilter.denyOperation([](Operation *op) {
      return isa<VariantOp>(op) || op->getParentOfType<VariantOp>();
    });
    IRRewriter rewriter(&getContext());
    bufferization::BufferizationState state;
    if (failed(
            bufferization::eliminateEmptyTensors(rewriter, getOperation())) ||
        failed(runOneShotBufferize(getOperation(), options, state)))
      signalPassFailure();
  }
};
} // namespace
