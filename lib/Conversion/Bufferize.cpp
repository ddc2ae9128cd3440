//===- Bufferize.cpp - One-Shot Bufferize into device memory --------------===//

#include "attn/Conversion/Passes.h"

#include "attn/Analysis/Expr.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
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

/// Upstream's lowering crashes on a group with several dynamic extents.
static void spellOutStrides(memref::ExpandShapeOp op) {
  MemRefType type = op.getResultType();
  if (type.getNumDynamicDims() < 2)
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(builder, op.getSrc());
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  auto prefer = [&](int64_t known, Value computed) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return builder.getIndexAttr(known);
    return computed;
  };
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape(),
                            strides(type.getRank());
  for (auto [group, flat] :
       llvm::zip_equal(op.getReassociationIndices(), source.getStrides())) {
    Expr stride(builder, flat);
    for (int64_t dim : llvm::reverse(group)) {
      strides[dim] = prefer(knownStrides[dim], stride);
      stride = stride * Expr(builder, getValueOrCreateConstantIndexOp(
                                          builder, op.getLoc(), sizes[dim]));
    }
  }
  op.replaceAllUsesWith(
      memref::ReinterpretCastOp::create(builder, type, op.getSrc(),
                                        prefer(knownOffset, source.getOffset()),
                                        sizes, strides)
          .getResult());
  op.erase();
}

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
      return signalPassFailure();
    getOperation().walk(spellOutStrides);
  }
};
} // namespace
