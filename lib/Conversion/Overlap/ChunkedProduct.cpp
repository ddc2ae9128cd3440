//===- ChunkedProduct.cpp - A product beside the sum of its result --------===//

#include "ChunkPipeline.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::attn;

/// More would leave BLAS too few tiles in each. A chunk is whole tiles.
constexpr int64_t kChunks = 4, kTile = 128;
/// A shallower product hides less, so its result must be larger to make up for
/// the further transfers.
constexpr int64_t kUsualDepth = 4096;

static int64_t getRank(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getRank();
}

/// The buffer behind reshapes and transposes, and its dimension that is all of
/// `dim`. The buffer is null if a reshape mixes that with another.
static std::pair<Value, int64_t> traceDim(Value view, int64_t dim) {
  auto getLong = [](Value fine, ArrayRef<int64_t> group) {
    return llvm::filter_to_vector(group, [&](int64_t each) {
      return cast<MemRefType>(fine.getType()).getDimSize(each) != 1;
    });
  };
  Operation *op = view.getDefiningOp();
  if (auto expand = dyn_cast_if_present<memref::ExpandShapeOp>(op)) {
    for (auto [flat, group] : llvm::enumerate(expand.getReassociationIndices()))
      if (getLong(view, group) == SmallVector<int64_t>{dim})
        return traceDim(expand.getSrc(), flat);
    return {};
  }
  if (auto collapse = dyn_cast_if_present<memref::CollapseShapeOp>(op)) {
    auto dims =
        getLong(collapse.getSrc(), collapse.getReassociationIndices()[dim]);
    return dims.size() == 1 ? traceDim(collapse.getSrc(), dims.front())
                            : std::pair<Value, int64_t>();
  }
  if (auto permute = dyn_cast_if_present<rt::PermuteOp>(op))
    return traceDim(permute.getSource(), permute.getOrder()[dim]);
  if (auto widening = dyn_cast_if_present<memref::CastOp>(op))
    return traceDim(widening.getSource(), dim);
  return {view, dim};
}

/// A dimension of the sum's terms, and the same one of the product's result.
/// Rows come before columns, since their chunks need no packing.
static std::optional<std::pair<int64_t, int64_t>>
chooseDim(rt::MatmulOp product, const Transfer &sum) {
  Value terms = sum.getNearBuffer(), result = product.getDestination();
  auto type = cast<MemRefType>(terms.getType());
  for (int64_t turn : llvm::seq(type.getRank())) {
    int64_t dim = (2 * type.getRank() - 2 - turn) % type.getRank();
    std::pair<Value, int64_t> origin = traceDim(terms, dim);
    if (!origin.first || !sum.canCut(dim) ||
        (!type.isDynamicDim(dim) && type.getDimSize(dim) <= kTile))
      continue;
    for (int64_t own : llvm::seq(getRank(result)))
      if (traceDim(result, own) == origin)
        return std::pair(dim, own);
  }
  return std::nullopt;
}

/// Otherwise the sum can travel whole, beside the next long op.
static bool isNeededAtOnce(ExchangeOp sum) {
  Accesses own(sum);
  for (Operation *op = sum->getNextNode(); op; op = op->getNextNode()) {
    if (own.conflictsWith(Accesses(op)))
      return true;
    if (isLong(op))
      return false;
  }
  return true;
}

void attn::pipelineProduct(rt::MatmulOp op, int64_t leastBytes) {
  Operation *next = op->getNextNode();
  while (isBookkeeping(next))
    next = next->getNextNode();
  auto sum = dyn_cast<ExchangeOp>(next);
  // In these, all members have terms of one shape, and so find the same chunks.
  if (!sum ||
      !llvm::is_contained(
          {ExchangeKind::AllReduce, ExchangeKind::ReduceScatter},
          sum.getKind()) ||
      !communicates(sum) || Accesses(op).touches(sum.getDestination()) ||
      !isNeededAtOnce(sum))
    return;
  Transfer transfer{sum, /*isInput=*/false};
  std::optional<std::pair<int64_t, int64_t>> dims = chooseDim(op, transfer);
  if (!dims)
    return;
  transfer.cut = Cut{sum.getSource(), dims->first};

  ImplicitLocOpBuilder builder(op.getLoc(), sum);
  auto getSize = [&](int64_t dim) {
    return Expr(builder,
                builder.createOrFold<memref::DimOp>(sum.getSource(), dim));
  };
  auto type = cast<MemRefType>(sum.getSource().getType());
  Expr size = getSize(dims->first),
       bytes = size.like(getByteWidth(type.getElementType()));
  for (int64_t dim : llvm::seq(type.getRank()))
    bytes = bytes * getSize(dim);
  Expr depth = size.like(1);
  for (int64_t dim : llvm::seq<int64_t>(op.getBatchDims() + op.getRowDims(),
                                        getRank(op.getLeft())))
    depth =
        depth *
        Expr(builder, builder.createOrFold<memref::DimOp>(op.getLeft(), dim));
  Expr isLarge =
      size.like(leastBytes * kUsualDepth) / max(min(depth, kUsualDepth), 1) <=
      bytes;
  if (matchPattern(isLarge, m_Zero()))
    return;
  Expr step =
      max(select(isLarge, divideUp(size, kChunks * kTile) * kTile, size), 1);
  ChunkPipeline pipeline{max(divideUp(size, step), 1),
                         [&](Expr index) { return min(index * step, size); },
                         {transfer}};

  int64_t dim = dims->second, batchDims = op.getBatchDims();
  bool isColumn = dim >= batchDims + static_cast<int64_t>(op.getRowDims());
  pipeline.emit([&](const Chunk &chunk) {
    Value left = op.getLeft(), right = op.getRight();
    if (!isColumn)
      left = Cut{left, dim}.getView(chunk);
    if (dim < batchDims)
      right = Cut{right, dim}.getView(chunk);
    else if (isColumn)
      right = Cut{right, dim + getRank(right) - getRank(op.getDestination())}
                  .getView(chunk);
    Value result = Cut{op.getDestination(), dim}.getView(chunk);
    builder.clone(*op)->setOperands({left, right, result});
  });
  op.erase();
}
