//===- Pages.cpp - An update of a paged cache, in linalg ------------------===//

#include "Steps.h"

#include "Pairs.h"
#include "attn/Analysis/Scalar/Quantization.h"
#include "attn/Dialect/Attn/IR/Limits.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Finds a page and a row for each new row, and scatters them there.
template <typename UpdateOp>
class PageUpdate {
public:
  /// `positions` is null for whole pages.
  PageUpdate(ImplicitLocOpBuilder &builder, UpdateOp op, Value positions,
             Value pageSize);

  /// Gives the pool, and the token scales if there are any.
  SmallVector<Value> run();

private:
  /// \name Inside a generic whose first loops are those of the rows
  /// @{
  Expr getSequence();
  /// The page, or else the row in it. It is -1 for a row that is not written.
  Expr findIndex(bool isPage);
  /// @}
  Value measureScales();
  Value quantize(Value tokenScales);
  Value scatter(Value updates, Value destination);

  ImplicitLocOpBuilder &builder;
  UpdateOp op;
  Value rows, positions;
  Expr pageSize, pageCount, rowCount;
  Table starts, table, offsets, numbers;
};
} // namespace

template <typename UpdateOp>
PageUpdate<UpdateOp>::PageUpdate(ImplicitLocOpBuilder &builder, UpdateOp op,
                                 Value positions, Value pageSize)
    : builder(builder), op(op), rows(op.getRows()), positions(positions),
      pageSize(builder, pageSize),
      pageCount(readSize(builder, op.getPool(), kBatchDim)),
      rowCount(readSize(builder, rows, kRowDim)),
      starts(builder, op.getStarts()), table(builder, op.getTable()),
      offsets(builder, op.getOffsets()) {
  if (offsets)
    numbers = {builder, numberSequences(builder, op.getOffsets(), rows,
                                        rowCount, /*positions=*/nullptr)};
}

template <typename UpdateOp>
Expr PageUpdate<UpdateOp>::getSequence() {
  return offsets ? numbers.read(builder, getLoopIndex(builder, kRowDim))
                       .to(builder.getIndexType())
                 : getLoopIndex(builder, kBatchDim);
}

template <typename UpdateOp>
Expr PageUpdate<UpdateOp>::findIndex(bool isPage) {
  Expr sequence = getSequence(), row = getLoopIndex(builder, kRowDim),
       count = rowCount;
  auto read = [&](const Table &from, ArrayRef<Expr> indices) {
    return from.read(builder, indices).to(row.getType());
  };
  if (offsets) {
    Expr first = read(offsets, sequence);
    row = row - first;
    count = read(offsets, sequence + 1) - first;
  }
  Expr start = read(starts, sequence), position = max(start + row, 0),
       size = max(pageSize, 1);
  cf::AssertOp::create(
      builder, equal(count, 0) | (start + count <= table.extents[1] * pageSize),
      kCacheTooSmall);
  Expr page = read(table, {sequence, position / size}),
       isWritten = (0 < count) & (0 <= start + row);
  cf::AssertOp::create(builder,
                       (isWritten ^ 1) | ((0 <= page) & (page < pageCount)),
                       kPageOutside);
  return select(isWritten, isPage ? page : position % size, row.like(-1))
      .to(builder.getI32Type());
}

template <typename UpdateOp>
Value PageUpdate<UpdateOp>::measureScales() {
  double limit = getLargestCode(getElementTypeOrSelf(op.getPool()));
  Type f32 = builder.getF32Type();
  return createGeneric(
      builder, inOrder(rows),
      inOrder(createLike(builder, rows, kFeatureDim, f32, kMinTokenScale)),
      [&](ArrayRef<Expr> x) {
        return max(x[1], x[0].to(f32).template apply<math::AbsFOp>() / limit);
      });
}

template <typename UpdateOp>
Value PageUpdate<UpdateOp>::quantize(Value tokenScales) {
  Type stored = getElementTypeOrSelf(op.getPool());
  if (getElementTypeOrSelf(rows) == stored)
    return rows;
  Table headScales(builder, op.getHeadScales());
  SmallVector<Indexed> inputs{inOrder(rows)};
  if (tokenScales)
    inputs.push_back(inOrder(tokenScales));
  return createGeneric(
      builder, inputs, inOrder(createEmptyLike(builder, rows, stored)),
      [&](ArrayRef<Expr> x) {
        Expr value = x[0].to(builder.getF32Type());
        if (tokenScales)
          value = value / x[1];
        if (headScales)
          value = value /
                  headScales.read(builder, {getSequence(),
                                            getLoopIndex(builder, kHeadDim)});
        value = limitToCodes(value, stored);
        return (isE4M3(stored) ? value
                               : value.template apply<math::RoundEvenOp>())
            .to(stored);
      });
}

template <typename UpdateOp>
Value PageUpdate<UpdateOp>::scatter(Value updates, Value destination) {
  SmallVector<Value> indices;
  for (bool isPage : {true, false})
    indices.push_back(createGeneric(
        builder, {},
        inOrder(createEmptyLike(builder, updates, builder.getI32Type())),
        [&](ArrayRef<Expr>) { return findIndex(isPage); }));
  SmallVector<int64_t> dims{ScatterOp::kIndexed, kHeadDim, ScatterOp::kIndexed,
                            kFeatureDim};
  dims.truncate(cast<ShapedType>(updates.getType()).getRank());
  auto replace = [&](auto scatter) {
    Value result = decompose(builder, scatter).front();
    scatter.erase();
    return result;
  };
  constexpr auto kAssign = arith::AtomicRMWKind::assign;
  if (!positions)
    return replace(ScatterOp::create(builder, kAssign, destination, updates,
                                     indices, dims, /*drops_outside=*/true));
  Value allPages = RangeOp::create(builder, pageCount);
  return replace(LocalScatterOp::create(
      builder, destination.getType(), kAssign, updates, indices, destination,
      ValueRange{allPages, positions}, /*extents=*/ValueRange(), dims));
}

template <typename UpdateOp>
SmallVector<Value> PageUpdate<UpdateOp>::run() {
  Value scales = op.getTokenScales() ? measureScales() : nullptr;
  SmallVector<Value> results{scatter(quantize(scales), op.getPool())};
  if (scales)
    results.push_back(scatter(scales, op.getTokenScales()));
  return results;
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   UpdatePagesOp op) {
  return PageUpdate(builder, op, /*positions=*/nullptr,
                    readSize(builder, op.getPool(), kRowDim))
      .run();
}

SmallVector<Value> attn::decompose(ImplicitLocOpBuilder &builder,
                                   LocalUpdatePagesOp op) {
  return llvm::to_vector(llvm::reverse(
      PageUpdate(builder, op, op.getPositions(), op.getPageSize()).run()));
}
