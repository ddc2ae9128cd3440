//===- Unflatten.cpp - Undoes the flattening of batch dimensions ----------===//

#include "Unflatten.h"

#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::attn;

/// The op that flattens the leading dimensions of `use`, or null.
static tensor::CollapseShapeOp getFlattening(OpOperand &use) {
  auto collapse = use.get().getDefiningOp<tensor::CollapseShapeOp>();
  bool flattens = collapse && collapse.getResultType().getRank() > 1 &&
                  collapse.getReassociationIndices().front().size() > 1 &&
                  !collapse->hasAttr(AttnDialect::kShardings) &&
                  !use.getOwner()->hasAttr(AttnDialect::kShardings);
  return flattens ? collapse : nullptr;
}

static bool shouldExpand(OpOperand *use) {
  auto op = dyn_cast<linalg::LinalgOp>(use->getOwner());
  return op && op.isDpsInput(use) && getFlattening(*use);
}

static LogicalResult expandSoftmax(linalg::SoftmaxOp op,
                                   PatternRewriter &rewriter) {
  tensor::CollapseShapeOp collapse = getFlattening(op.getInputMutable());
  if (!collapse || op->getResult(0).getType() != collapse.getType())
    return failure();
  SmallVector<ReassociationIndices> groups = collapse.getReassociationIndices();
  if (groups[op.getDimension()].size() != 1)
    return failure();
  Value source = collapse.getSrc();
  Value empty = tensor::EmptyOp::create(
      rewriter, op.getLoc(),
      tensor::getMixedSizes(rewriter, op.getLoc(), source),
      collapse.getSrcType().getElementType());
  auto softmax =
      linalg::SoftmaxOp::create(rewriter, op.getLoc(), source.getType(), source,
                                empty, groups[op.getDimension()].front());
  rewriter.replaceOpWithNewOp<tensor::CollapseShapeOp>(
      op, softmax->getResult(0), groups);
  return success();
}

LogicalResult attn::unflatten(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  linalg::populateFoldReshapeOpsByExpansionPatterns(patterns, shouldExpand);
  patterns.add(expandSoftmax);
  linalg::FillOp::getCanonicalizationPatterns(patterns, context);
  tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
  tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
  tensor::populateFoldTensorEmptyPatterns(patterns);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);
  return applyPatternsGreedily(function, std::move(patterns), config);
}
