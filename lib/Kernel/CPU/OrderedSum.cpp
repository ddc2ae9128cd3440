//===- OrderedSum.cpp - A sum that tasks add to in turn -------------------===//

#include "OrderedSum.h"

#include "Kernel/Core/Vectors.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// Visits the vectors of a row by their first column, and their length.
static void forEachVector(int64_t width, int64_t lanes,
                          function_ref<void(int64_t, int64_t)> visit) {
  for (int64_t column = 0; column < width; column += lanes)
    visit(column, std::min(lanes, width - column));
}

void OrderedSum::fetchRight(Matrix source, Expr rowCount,
                            const std::optional<RowChoice> &cleared,
                            Expr newFactor) {
  width = source.columns;
  factor = newFactor;
  VectorLayout across = layout;
  across.slots = divideUp(width, layout.lanes);
  auto createTile = [&](int64_t columns, Type element) {
    return VectorTile(
        across,
        task.allocateArray(VectorTile::countElements(across, columns), element),
        columns);
  };
  int64_t terms = multiplier.getTerms();
  right = createTile(layout.getRows() / terms, multiplier.getWord());
  product = createTile(task.getTiling().columns, task.getScoreType());

  // The rest of the last slot's rows are zero.
  Expr rows = rowCount.to(source.rowStride.getType());
  loop(rows.like(0), divideUp(rows, layout.lanes) * (layout.lanes / terms),
       [&](Expr word) {
         forEachVector(width, layout.lanes, [&](int64_t column, int64_t count) {
           auto read = [&](int64_t term) {
             Expr row = min(word * terms + term, rows - 1);
             Expr isKept = word * terms + term < rows;
             if (cleared)
               isKept =
                   isKept &
                   (cleared->contains(row.to(task.getBuilder().getI32Type())) ^
                    1);
             Expr values = (source.getRow(row) + column).loadVector(count);
             values = terms == 1
                          ? values.to(multiplier.getWord())
                          : values.bitcast(task.getBuilder().getI16Type());
             return resize(select(isKept, values, values.like(0)),
                           layout.lanes);
           };
           right->at(word.like(column), word)
               .store(terms == 1 ? read(0) : multiplier.pair(read(0), read(1)));
         });
       });
}

RightOperand OrderedSum::getScores() {
  int64_t perSlot = layout.lanes / multiplier.getTerms();
  std::pair depth(left->getFirstSlot() * perSlot, left->getEndSlot() * perSlot);
  if (multiplier.getTerms() == 1)
    return {[this](Expr k, Expr column) { return left->at(k, column); },
            1,
            layout.getRowsPerStrip(),
            depth,
            left->countUsedColumns(),
            std::min(perSlot, RightOperand::kRun)};
  int64_t stride = layout.slots * perSlot;
  Pointer words =
      task.allocateArray(stride * left->getColumns(), multiplier.getWord());
  left->forEachUsedSlot([&](Expr slot) {
    loop(slot.like(0), left->countUsedColumns(), [&](Expr column) {
      (words + (column * stride + slot * perSlot))
          .store(multiplier.pairNeighbours(
              left->getStrip(slot).dropColumns(column).load(0, 0)));
    });
  });
  return {[=](Expr k, Expr column) { return words + (column * stride + k); }, 1,
          stride, depth, left->countUsedColumns()};
}

void OrderedSum::addProduct(Matrix sum, Expr rowCount, Panel &) {
  ImplicitLocOpBuilder &builder = rowCount.getBuilder();
  int64_t tileSize = task.getTiling().columns;
  Expr hasTerms = 0 < left->getEndSlot(),
       rows = min(rowCount, tileSize).to(builder.getI64Type());
  int64_t perLine = kCacheLine / getByteWidth(sum.start.element);
  int64_t perRow = divideUp(width, perLine);
  SideJob prefetchSum{rows * perRow, tileSize * perRow, [&](Expr line) {
                        prefetch(sum.getRow(line / perRow) +
                                 line % perRow * perLine);
                      }};
  when(hasTerms, [&] {
    multiply(multiplier, *product, /*accumulate=*/false, *right, getScores(),
             prefetchSum);
  });

  LLVM::CallOp::create(builder, TypeRange(), "attn_rt_await_turn",
                       ValueRange{turn.counter.address, turn.number});
  loop(rows.like(0), select(hasTerms, rows, rows.like(0)), [&](Expr row) {
    forEachVector(width, layout.lanes, [&](int64_t column, int64_t count) {
      Pointer place = sum.getRow(row) + column;
      Expr term = product->at(row.like(column), row).loadVector(count);
      place.store(multiplyAdd(term, broadcastLike(factor, term),
                              place.loadVector(count)));
    });
  });
  LLVM::StoreOp::create(builder, turn.number + 1, turn.counter.address,
                        sizeof(int32_t))
      .setOrdering(LLVM::AtomicOrdering::release);
}
