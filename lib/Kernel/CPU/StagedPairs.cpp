//===- StagedPairs.cpp - A tile of a bias or a mask, like the scores ------===//

#include "StagedPairs.h"

#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

void StagedPairs::copyColumns(const Matrix &source, Expr rows, Expr columns,
                              Expr absent) {
  int64_t lanes = tile.getLayout().lanes;
  Expr first = tile.getFirstSlot(), end = tile.getEndSlot(),
       whole = max(min(rows / lanes, end), first);
  loop(columns.like(0), columns, [&](Expr column) {
    Pointer line = source.getRow(column);
    loop(first, whole, [&](Expr slot) {
      tile.getStrip(slot).dropColumns(column).store(
          0, 0, (line + slot * lanes).loadVector(lanes).to(absent.getType()));
    });
    loop(whole * lanes, end * lanes, [&](Expr row) {
      tile.at(row, column)
          .store(select(row < rows,
                        (line + min(row, rows - 1)).load().to(absent.getType()),
                        absent));
    });
  });
}

RowRange StagedPairs::fetch(Matrix source, Expr queryCount, Expr keyCount,
                            double hidden) {
  Type i32 = queryCount.getType(), i64 = source.rowStride.getType();
  Expr absent = Expr::real(tile.getBuilder(), tile.getElement(), hidden);
  Expr rows = (rowsAreKeys ? keyCount : queryCount).to(i64),
       columns = (rowsAreKeys ? queryCount : keyCount).to(i64);
  if (rowsAreKeys)
    copyColumns(source, rows, columns, absent);
  else
    tile.loadFrom(
        [&](Expr row, Expr column, int64_t count) {
          // Too many rows are read at once for the hardware to foresee them.
          Pointer first = source.getRow(row) + column;
          prefetch(first + tile.getColumns(), Cache::Second);
          return first.loadVector(count).to(absent.getType());
        },
        rows, columns, absent);

  // Most slots show something in their first column.
  SmallVector<Expr> shown{tile.getEndSlot(), rows.like(0)};
  loop(tile.getFirstSlot(), tile.getEndSlot(), {&shown}, [&](Expr slot) {
    SmallVector<Expr> column{rows.like(0)};
    repeat(tile.getBuilder(), {&column, &shown}, [&] {
      Expr isAny =
          (equal(tile.getStrip(slot).dropColumns(column.front()).load(0, 0),
                 absent) ^
           1)
              .inAnyLane();
      shown = {select(isAny, min(shown[0], slot), shown[0]),
               select(isAny, slot + 1, shown[1])};
      column = {column.front() + 1};
      return (isAny ^ 1) & (column.front() < columns);
    });
  });
  int64_t lanes = tile.getLayout().lanes;
  return {(shown[0] * lanes).to(i32), (shown[1] * lanes).to(i32)};
}
