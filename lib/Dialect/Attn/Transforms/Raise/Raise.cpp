//===- Raise.cpp - From products and a softmax to attn.sdpa ---------------===//
//
// The pass starts at each product whose one side is a softmax, as in
//
//   out[b,h,i,e] = sum_j softmax_j(f(sum_d q[b,h,i,d] k[b,h,j,d])) v[b,h,j,e]
//
// `Tracer` rewrites all tensor ops between the two products as the scalar
// function f of one score and its coordinates. `Scores` takes a scale, a
// softcap, a mask and a bias out of f, and what is left becomes a region.
// The other users of the weights may then turn out to be the `Gradients`.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/Attn/Transforms/Passes.h"

#include "Constants.h"
#include "Dialect/Attn/Transforms/Shardings/Calls.h"
#include "Folds.h"
#include "Likeness.h"
#include "Offsets.h"
#include "Raiser.h"
#include "RegionMasks.h"
#include "Respell.h"
#include "Unflatten.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::attn {
#define GEN_PASS_DEF_RAISEPASS
#include "attn/Dialect/Attn/Transforms/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

/// Each of the two uncovers work for the other.
static LogicalResult normalize(func::FuncOp function) {
  if (failed(unflatten(function)))
    return failure();
  respell(function);
  return unflatten(function);
}

/// By the product of Q and K: why its result is still needed, if it is.
using Reasons = DenseMap<Operation *, std::string>;

static void attempt(linalg::LinalgOp op, Reasons &reasons,
                    DenseSet<Operation *> &gradients) {
  if (!op.hasPureTensorSemantics() || !Contraction::of(op) ||
      gradients.contains(op))
    return;
  for (unsigned side : {0, 1}) {
    linalg::LinalgOp scores = findScoreProduct(op.getDpsInputs()[side]);
    std::optional<Coordinates> coordinates = Coordinates::of(op, side);
    llvm::Expected<Products> found =
        coordinates ? raiseProduct(op, side, *coordinates)
                    : llvm::createStringError(
                          "its product with V has an initial value, or several "
                          "loops over the keys or over V's columns");
    bool isRaised = bool(found);
    std::string reason =
        isRaised
            ? "more than `out` and the gradients of Q, K and V use them or "
              "their weights"
            : llvm::toString(found.takeError());
    if (scores)
      reasons.try_emplace(scores, reason);
    if (isRaised)
      return gradients.insert_range(*found);
  }
}

static LogicalResult raise(func::FuncOp function) {
  auto hasLinalg = [](linalg::LinalgOp) { return WalkResult::interrupt(); };
  if (function->hasAttr(AttnDialect::kPartitioned))
    return success();
  raiseRegionMasks(function);
  cropBeforePadding(function);
  computeNumbersOnHost(function);
  respell(function);
  if (function.walk(hasLinalg).wasInterrupted()) {
    computeRegularConstants(function);
    if (failed(normalize(function)))
      return failure();
  }
  resolveOffsets(function);
  if (!function.walk(hasLinalg).wasInterrupted())
    return success();
  raiseFolds(function);
  Reasons reasons;
  DenseSet<Operation *> gradients;
  function.walk([&](linalg::LinalgOp op) { attempt(op, reasons, gradients); });

  // The old ops may be left only for their extents.
  respell(function);
  IRRewriter rewriter(function.getContext());
  std::ignore = runRegionDCE(rewriter, function.getBody());
  function.walk([&](linalg::LinalgOp op) {
    if (auto reason = reasons.find(op); reason != reasons.end())
      remarkOnScores(op, reason->second);
  });
  // This lets layers share a mask.
  if (failed(unflatten(function)))
    return failure();
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return success();
}

namespace {
struct RaisePass : attn::impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    if (failed(inlineCalls(getOperation(), /*inAll=*/true)))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(raise(function)))
        return signalPassFailure();
  }
};
} // namespace
