//===- WholeFolders.cpp - Simplifying ops on whole tensors ----------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::attn;

OpFoldResult ShardOp::fold(FoldAdaptor) {
  auto earlier = getInput().getDefiningOp<ShardOp>();
  return earlier && earlier.getSharding() == getSharding() ? getInput()
                                                           : Value();
}

/// Returns the op's mask without the sides of a window that reach past all
/// keys, or null if it then allows every pair.
static MaskAttr simplifyMask(AttentionOpInterface op) {
  MaskAttr mask = op.getMaskAttr();
  if (!mask)
    return nullptr;
  // A key lies less than `behind` before its query's diagonal, and less than
  // `ahead` after it.
  int64_t behind = getExtent(op.getQuery(), kRowDim),
          ahead = op.getClauses().get(Clause::Pages)
                      ? ShapedType::kDynamic
                      : getExtent(op.getKey(), kRowDim);
  if (mask.getBottomRight())
    std::swap(behind, ahead);
  auto trim = [](int64_t side, int64_t length) {
    return ShapedType::isStatic(length) && side >= length - 1 ? MaskAttr::kOpen
                                                              : side;
  };
  mask =
      MaskAttr::get(mask.getContext(), mask.getCausal(), mask.getBottomRight(),
                    trim(mask.getLeft(), behind), trim(mask.getRight(), ahead),
                    mask.getBranches(), mask.getTorchscaleOffsets());
  return mask.allowsAll() ? nullptr : mask;
}

/// Empties a `score` region that gives its score back, or a `where` region that
/// is always true.
static LogicalResult dropIdleRegion(VariantOwnerOpInterface op,
                                    PatternRewriter &rewriter) {
  auto getYielded = [](Block *body) {
    return body->getTerminator()->getOperand(0);
  };
  Block *score = op.getScoreBody(), *where = op.getWhereBody();
  if (score && getYielded(score) == score->getArgument(0))
    rewriter.eraseBlock(score);
  else if (where && matchPattern(getYielded(where), m_One()))
    rewriter.eraseBlock(where);
  else
    return failure();
  return success();
}

/// An op with two empty regions becomes one with none, which CSE then finds
/// equal to others.
static LogicalResult dropEmptyRegions(Operation *op,
                                      PatternRewriter &rewriter) {
  if (op->getNumRegions() == 0 ||
      !llvm::all_of(op->getRegions(), std::mem_fn(&Region::empty)))
    return failure();
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  rewriter.replaceOp(op, rewriter.create(state));
  return success();
}

/// Returns the extent of each factor of `rule` that some tensor of `types`
/// states, or nothing if two disagree. That is an error of the call, which must
/// not become one of the verifier.
static std::optional<SmallVector<int64_t>> findExtents(const ShardingRule &rule,
                                                       ArrayRef<Type> types) {
  SmallVector<int64_t> extents(rule.factors.size(), ShapedType::kDynamic);
  for (auto [type, dims] : llvm::zip_equal(types, rule.tensors)) {
    for (auto [size, dim] :
         llvm::zip_equal(cast<ShapedType>(type).getShape(), dims)) {
      if (ShapedType::isDynamic(size))
        continue;
      int64_t &extent = extents[dim.factor];
      if (ShapedType::isStatic(extent) && extent != size * dim.groupSize)
        return std::nullopt;
      extent = size * dim.groupSize;
    }
  }
  return extents;
}

/// Reads Q, K, V and what the backward op takes after them from before the
/// casts that hide their extents. The first `resultCount` results learn those
/// extents too. Clauses stay as they are, since a static 1 would begin to
/// broadcast.
static LogicalResult absorbCasts(AttentionOpInterface op, unsigned resultCount,
                                 PatternRewriter &rewriter) {
  SmallVector<Value> operands(op->getOperands());
  for (Value &operand :
       MutableArrayRef(operands).drop_back(op.getClauseOperands().size()))
    if (auto widening = operand.getDefiningOp<tensor::CastOp>();
        tensor::canFoldIntoConsumerOp(widening))
      operand = widening.getSource();
  if (llvm::equal(operands, op->getOperands()))
    return failure();

  ShardingRule rule = cast<ShardableOpInterface>(*op).getShardingRule();
  auto types = llvm::to_vector(ValueRange(operands).getTypes());
  llvm::append_range(types, op->getResultTypes());
  std::optional<SmallVector<int64_t>> extents = findExtents(rule, types);
  MaskAttr mask = op.getMaskAttr();
  if (!extents || (mask && mask.isDilated() &&
                   (*extents)[kPairQuery] != (*extents)[kPairKey]))
    return failure();

  rewriter.setInsertionPointAfter(op);
  rewriter.modifyOpInPlace(op, [&] { op->setOperands(operands); });
  for (OpResult result : op->getResults().take_front(resultCount)) {
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<int64_t> shape(type.getShape());
    for (auto [size, dim] : llvm::zip_equal(
             shape, rule.tensors[operands.size() + result.getResultNumber()]))
      if (ShapedType::isDynamic(size))
        size = (*extents)[dim.factor];
    rewriter.modifyOpInPlace(op, [&] { result.setType(type.clone(shape)); });
    auto widening = tensor::CastOp::create(rewriter, op.getLoc(), type, result);
    rewriter.replaceAllUsesExcept(result, widening, widening);
  }
  return success();
}

template <typename WholeOp>
static LogicalResult simplify(WholeOp op, unsigned resultCount,
                              PatternRewriter &rewriter) {
  if (MaskAttr mask = simplifyMask(op); mask != op.getMaskAttr()) {
    rewriter.modifyOpInPlace(op, [&] { op.setMaskAttr(mask); });
    return success();
  }
  return success(succeeded(dropIdleRegion(op, rewriter)) ||
                 succeeded(dropEmptyRegions(op, rewriter)) ||
                 succeeded(absorbCasts(op, resultCount, rewriter)));
}

LogicalResult SdpaOp::canonicalize(SdpaOp op, PatternRewriter &rewriter) {
  return simplify(op, op->getNumResults(), rewriter);
}

LogicalResult SdpaBackwardOp::canonicalize(SdpaBackwardOp op,
                                           PatternRewriter &rewriter) {
  return simplify(op, op->getNumResults() - op.getClauseGradients().size(),
                  rewriter);
}
