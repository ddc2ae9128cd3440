//===- Bufferize.cpp - One-Shot Bufferize into device memory --------------===//

#include "attn/Conversion/Passes.h"

#include "InPlace.h"
#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Support/Expr.h"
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

/// Replaces a view with one that states its offset and strides. What its type
/// knows of them stays a constant.
static void reinterpret(ImplicitLocOpBuilder &builder, Operation *view,
                        Value offset, ArrayRef<OpFoldResult> sizes,
                        ArrayRef<Value> strides) {
  auto type = cast<MemRefType>(view->getResult(0).getType());
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  auto prefer = [&](int64_t known, Value computed) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return builder.getIndexAttr(known);
    return computed;
  };
  SmallVector<OpFoldResult> preferred;
  for (auto [known, computed] : llvm::zip_equal(knownStrides, strides))
    preferred.push_back(prefer(known, computed));
  view->replaceAllUsesWith(memref::ReinterpretCastOp::create(
      builder, type, view->getOperand(0), prefer(knownOffset, offset), sizes,
      preferred));
  view->erase();
}

static Expr toExpr(ImplicitLocOpBuilder &builder, OpFoldResult number) {
  return {builder,
          getValueOrCreateConstantIndexOp(builder, builder.getLoc(), number)};
}

/// Upstream's lowering crashes on a group with several dynamic extents.
static void spellOutExpansion(memref::ExpandShapeOp op) {
  if (op.getResultType().getNumDynamicDims() < 2)
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(builder, op.getSrc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<Value> strides(sizes.size());
  for (auto [group, flat] :
       llvm::zip_equal(op.getReassociationIndices(), source.getStrides())) {
    Expr stride(builder, flat);
    for (int64_t dim : llvm::reverse(group)) {
      strides[dim] = stride;
      stride = stride * toExpr(builder, sizes[dim]);
    }
  }
  reinterpret(builder, op, source.getOffset(), sizes, strides);
}

/// Upstream tells which dimensions a slice drops by comparing strides, and
/// crashes where the slice's own strides mislead it. The sizes are enough.
static void spellOutSlice(memref::SubViewOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank())
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto source =
      memref::ExtractStridedMetadataOp::create(builder, op.getSource());
  auto dropped =
      computeRankReductionMask(op.getStaticSizes(), op.getType().getShape());
  Expr offset(builder, source.getOffset());
  SmallVector<OpFoldResult> sizes;
  SmallVector<Value> strides;
  for (auto [dim, first, size, step, outer] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes(),
                       op.getMixedStrides(), source.getStrides())) {
    Expr stride(builder, outer);
    offset = offset + stride * toExpr(builder, first);
    if (dropped->contains(dim))
      continue;
    sizes.push_back(size);
    strides.push_back(stride * toExpr(builder, step));
  }
  reinterpret(builder, op, offset, sizes, strides);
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
    if (failed(bufferization::eliminateEmptyTensors(rewriter, getOperation())))
      return signalPassFailure();
    postponeStoresInPlace(getOperation());
    if (failed(runOneShotBufferize(getOperation(), options, state)))
      return signalPassFailure();
    getOperation().walk(spellOutSlice);
    getOperation().walk(spellOutExpansion);
  }
};
} // namespace
