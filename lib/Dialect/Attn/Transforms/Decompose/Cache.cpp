//===- Cache.cpp - An update of a cache, in linalg ------------------------===//

#include "Steps.h"

#include "Pairs.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::attn;

/// Each element of the cache looks for the new row that it is. `positions` is
/// null for a whole cache, and `capacity` if it is not known.
template <typename UpdateOp>
static Value update(ImplicitLocOpBuilder &builder, UpdateOp op, Value positions,
                    Value capacity) {
  Value rows = op.getRows();
  Expr count(builder, builder.createOrFold<tensor::DimOp>(rows, kRowDim));
  // One more row gives those that find none something to read.
  SmallVector<OpFoldResult> none(kFeatureDim + 1, builder.getIndexAttr(0)),
      oneRow = none;
  oneRow[kRowDim] = builder.getIndexAttr(1);
  Value zero = arith::ConstantOp::create(
      builder, builder.getZeroAttr(getElementTypeOrSelf(rows)));
  Value padded =
      tensor::PadOp::create(builder, Type(), rows, none, oneRow, zero);
  return createGeneric(
      builder, {{op.getStarts(), {kBatchDim}}}, inOrder(op.getCache()),
      [&](ArrayRef<Expr> elements) {
        auto indices = llvm::map_to_vector(
            llvm::seq(kFeatureDim + 1), [&](unsigned dim) -> Value {
              return linalg::IndexOp::create(builder, dim);
            });
        Value &index = indices[kRowDim];
        Expr position(builder,
                      positions ? PositionOp::create(builder, positions, index)
                                : index);
        Expr start = elements[0].to(position.getType()), row = position - start;
        if (capacity)
          cf::AssertOp::create(builder,
                               equal(count, 0) |
                                   (start <= Expr(builder, capacity) - count),
                               kCacheTooSmall);
        Expr isNew = (0 <= row) & (row < count);
        index = select(isNew, row, count);
        return select(
            isNew,
            {builder, tensor::ExtractOp::create(builder, padded, indices)},
            elements[1]);
      });
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   UpdateCacheOp op) {
  return {update(builder, op, /*positions=*/nullptr,
                 builder.createOrFold<tensor::DimOp>(op.getCache(), kRowDim))};
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalUpdateCacheOp op) {
  return {update(builder, op, op.getPositions(), op.getCapacity())};
}
