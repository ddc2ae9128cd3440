//===- Folds.cpp - Scans and scatters, as exporters spell them ------------===//

#include "Folds.h"

#include "Dialect/Attn/Transforms/Import/Subscripts.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

/// Whether the first input of `op` has a window of `length` along `dim` for
/// each element of the result, and none along any other dimension.
static bool slidesAlong(linalg::LinalgOp op, int64_t dim, int64_t length) {
  AffineMap read = op.getIndexingMapsArray().front(),
            written = op.getIndexingMapsArray().back();
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<AffineExpr> expected(written.getResults());
  if (read.getNumResults() != expected.size())
    return false;
  for (unsigned loop : reductions) {
    AffineExpr index = getAffineDimExpr(loop, op.getContext());
    if (extents[loop] == 1)
      read = read.replace(index, index * 0, read.getNumDims(), 0);
    else if (extents[loop] == std::exchange(length, 1))
      expected[dim] = expected[dim] + index;
    else
      return false;
  }
  return length == 1 &&
         llvm::equal(read.getResults(), expected, [&](auto own, auto other) {
           return simplifyAffineExpr(own - other, read.getNumDims(), 0) == 0;
         });
}

static void raiseScan(linalg::LinalgOp op) {
  std::optional<Fold> fold = Fold::of(op);
  if (!fold || op.getNumDpsInputs() == 0 ||
      fold->term->get() != op.getBlock()->getArgument(0))
    return;
  auto pad = op.getDpsInputs().front().getDefiningOp<tensor::PadOp>();
  if (!pad || !pad.getType().hasStaticShape() ||
      pad.getSourceType() != op->getResultTypes().front() ||
      pad.getPaddedDims().count() != 1)
    return;
  int64_t dim = pad.getPaddedDims().find_first(),
          length = pad.getSourceType().getDimSize(dim),
          low = pad.getStaticLow()[dim], high = pad.getStaticHigh()[dim];
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  arith::AtomicRMWKind kind = *getFoldKind(fold->combiner);
  Attribute padding,
      identity = arith::getIdentityValueAttr(
          kind, pad.getType().getElementType(), builder, op.getLoc());
  if (std::min(low, high) != 0 || low + high != length - 1 ||
      !slidesAlong(op, dim, length) || !pad.getConstantPaddingValue() ||
      !matchPattern(pad.getConstantPaddingValue(), m_Constant(&padding)) ||
      padding != identity || getSplat(op.getDpsInits().front()) != identity)
    return;
  op->replaceAllUsesWith(ScanOp::create(builder, kind, pad.getSource(), dim,
                                        /*reverse=*/low == 0));
  op->erase();
}

static void showZeros(ScatterOp op) {
  Value start = op.getDestination();
  if (!start.getDefiningOp<linalg::LinalgOp>() || !isZeros(start))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value zero = Expr::real(builder, getElementTypeOrSelf(start), 0);
  op.getDestinationMutable().assign(builder.createOrFold<tensor::SplatOp>(
      zero, tensor::getMixedSizes(builder, op.getLoc(), start)));
}

void attn::raiseFolds(func::FuncOp function) {
  function.walk(raiseScan);
  function.walk(showZeros);
}
