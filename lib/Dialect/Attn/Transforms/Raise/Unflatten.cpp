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
  if (!collapse || collapse.getResultType().getRank() == 0)
    return nullptr;
  // A column that becomes a vector has lost nothing.
  bool isColumn = collapse.getResultType().getRank() == 1 &&
                  llvm::count(collapse.getSrcType().getShape(), 1) + 1 >=
                      collapse.getSrcType().getRank();
  bool flattens = !isColumn &&
                  collapse.getReassociationIndices().front().size() > 1 &&
                  !collapse->hasAttr(AttnDialect::kShardings) &&
                  !use.getOwner()->hasAttr(AttnDialect::kShardings);
  return flattens ? collapse : nullptr;
}

/// Whether a flattening has joined more than trailing dimensions of 1.
static bool joinsLongDims(OpOperand *use) {
  tensor::CollapseShapeOp collapse = getFlattening(*use);
  return collapse &&
         llvm::any_of(
             llvm::drop_begin(collapse.getReassociationIndices().front()),
             [&](int64_t dim) {
               return collapse.getSrcType().getDimSize(dim) != 1;
             });
}

static bool shouldExpand(OpOperand *use) {
  auto op = dyn_cast<linalg::LinalgOp>(use->getOwner());
  return op && op.isDpsInput(use) && getFlattening(*use) &&
         (joinsLongDims(use) ||
          llvm::none_of(op.getDpsInputOperands(), joinsLongDims));
}

/// Upstream expands no op that has a constant index, as one with `keepdim` has,
/// nor through a dimension of 1 that was added after the flattening.
static LogicalResult dropUnitDims(linalg::GenericOp op,
                                  PatternRewriter &rewriter) {
  bool hasConstant =
      !cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations();
  if (op->hasAttr(AttnDialect::kShardings) ||
      llvm::none_of(op.getInputsMutable(), [&](OpOperand &use) {
        auto expand = use.get().getDefiningOp<tensor::ExpandShapeOp>();
        return expand ? expand.getSrcType().getRank() == 1 &&
                            expand.getResultType().getShape().drop_front() ==
                                ArrayRef<int64_t>(1) &&
                            getFlattening(expand.getSrcMutable())
                      : hasConstant && getFlattening(use);
      }))
    return failure();
  linalg::ControlDropUnitDims options;
  FailureOr<linalg::DropUnitDimsResult> narrow =
      linalg::dropUnitDims(rewriter, op, options);
  if (succeeded(narrow))
    rewriter.replaceOp(op, narrow->replacements);
  return narrow;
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
  patterns.add(dropUnitDims);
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
