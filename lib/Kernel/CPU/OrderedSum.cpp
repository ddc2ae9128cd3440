//===- OrderedSum.cpp - A sum that tasks add to in turn -------------------===//

#include "OrderedSum.h"

#include "Matmul.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// Visits the vectors of a matrix's first `rowCount` rows, at their places in
/// the matrix and in `transposed`.
static void forEachVector(
    Matrix matrix, Expr rowCount, const VectorTile &transposed,
    function_ref<void(Pointer outside, Pointer inside, int64_t count)> visit) {
  Expr end = rowCount.to(matrix.rowStride.getType());
  int64_t lanes = transposed.getLayout().lanes;
  loop(end.like(0), end, [&](Expr row) {
    for (int64_t column = 0; column < matrix.columns; column += lanes)
      visit(matrix.getRow(row) + column, transposed.at(row.like(column), row),
            std::min(lanes, matrix.columns - column));
  });
}

void OrderedSum::fetchRight(Matrix source, Expr rowCount, Expr newFactor) {
  width = source.columns;
  factor = newFactor;
  VectorLayout layout = tiling.layout;
  layout.slots = divideUp(width, layout.lanes);
  auto createTile = [&](int64_t columns) {
    return VectorTile(
        layout, allocate(VectorTile::countElements(layout, columns)), columns);
  };
  right = createTile(tiling.layout.getRows());
  product = createTile(tiling.columns);

  Expr isRagged =
      rowCount < (width % layout.lanes ? INT32_MAX : right->getColumns());
  when(isRagged, [&] { right->fill(0); });
  forEachVector(source, rowCount, *right,
                [](Pointer outside, Pointer inside, int64_t count) {
                  inside.store(outside.loadVector(count).to(inside.element));
                });
}

void OrderedSum::addProduct(Matrix sum, Expr rowCount, Panel &) {
  ImplicitLocOpBuilder &builder = rowCount.getBuilder();
  sum = sum.sliceColumns(0, width);
  Expr rows = min(rowCount, tiling.columns).to(builder.getI64Type());

  int64_t perLine = kCacheLine / getByteWidth(sum.start.element);
  int64_t perRow = divideUp(width, perLine);
  SideJob prefetchSum{rows * perRow, tiling.columns * perRow, [&](Expr line) {
                        prefetch(sum.getRow(line / perRow) +
                                 line % perRow * perLine);
                      }};
  auto at = [&](Expr k, Expr column) { return left->at(k, column); };
  multiply(*product, /*accumulate=*/false, *right,
           {at, 1, tiling.layout.getRowsPerStrip(),
            left->countUsedSlots() * tiling.layout.lanes},
           prefetchSum);

  LLVM::CallOp::create(builder, TypeRange(), "attn_rt_await_turn",
                       ValueRange{turn.counter.address, turn.number});
  forEachVector(sum, rows, *product,
                [&](Pointer outside, Pointer inside, int64_t count) {
                  Expr term = inside.loadVector(count);
                  outside.store(multiplyAdd(term, broadcastLike(factor, term),
                                            outside.loadVector(count)));
                });
  LLVM::StoreOp::create(builder, turn.number + 1, turn.counter.address,
                        sizeof(int32_t))
      .setOrdering(LLVM::AtomicOrdering::release);
}
