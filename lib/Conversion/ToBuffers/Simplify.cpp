//===- Simplify.cpp - Canonicalization of long regions --------------------===//
//
// After each rewrite, upstream's driver asks again whether the ops around it
// are dead, and that reads their whole bodies. A stage or a loop may hold many
// layers. So the other ops go first, alone, and leave few rewrites to it.
//
//===----------------------------------------------------------------------===//

#include "attn/Conversion/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::attn {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "attn/Conversion/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;

static FrozenRewritePatternSet getCanonicalizations(MLIRContext *context) {
  RewritePatternSet patterns(context);
  for (Dialect *dialect : context->getLoadedDialects())
    dialect->getCanonicalizationPatterns(patterns);
  for (RegisteredOperationName op : context->getRegisteredOperations())
    op.getCanonicalizationPatterns(patterns, context);
  return patterns;
}

namespace {
struct SimplifyPass : attn::impl::SimplifyPassBase<SimplifyPass> {
  void runOnOperation() override {
    FrozenRewritePatternSet patterns = getCanonicalizations(&getContext());
    SmallVector<Operation *> inner;
    getOperation().walk([&](Operation *op) {
      if (!isa<ModuleOp, func::FuncOp, scf::ForOp, scf::IndexSwitchOp>(op))
        inner.push_back(op);
    });
    // The driver takes the last op first.
    std::ranges::reverse(inner);
    // As for -canonicalize, it is no error if the rewrites do not settle.
    std::ignore = applyOpPatternsGreedily(
        inner, patterns,
        GreedyRewriteConfig()
            .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
            .setScope(&getOperation().getBodyRegion()));
    std::ignore = applyPatternsGreedily(
        getOperation(), patterns,
        GreedyRewriteConfig()
            .setUseTopDownTraversal()
            .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal));
  }
};
} // namespace
