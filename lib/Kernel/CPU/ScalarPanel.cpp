//===- ScalarPanel.cpp - Rows whose elements are broadcast ----------------===//

#include "ScalarPanel.h"

#include "Kernel/Core/E4M3.h"
#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// How far a copy prefetches, in pieces.
constexpr int64_t kPrefetchDistance = 16;

/// How many of a panel's `rows` come from its source, as an i64.
static Expr countPresent(Matrix source, std::optional<Expr> rowCount,
                         int64_t rows) {
  Expr all = source.rowStride.like(rows);
  return rowCount ? clampTo(rowCount->to(all.getType()), all) : all;
}

int64_t ScalarPanel::getRowStride(int64_t columns, Type element) {
  int64_t perLine = kCacheLine / getByteWidth(element);
  return (divideUp(columns, perLine) | 1) * perLine;
}

ScalarPanel::ScalarPanel(std::function<Pointer(int64_t, Type)> given,
                         Type element, int64_t rows, int64_t columns,
                         SmallVectorImpl<ScalarPanel *> &arriving)
    : allocate(std::move(given)),
      start(allocate(rows * getRowStride(columns, element), element)),
      notedAddress(allocate(3, IntegerType::get(element.getContext(), 64))),
      notedStride(notedAddress + 1), notedCount(notedAddress + 2), rows(rows),
      columns(columns), arriving(arriving) {
  notedCount.store(
      Expr::constant(start.address.getBuilder(), notedCount.element, 0));
}

void ScalarPanel::noteRows(const Matrix &source, Expr present) {
  Type i32 = present.getBuilder().getI32Type();
  // A copy does not know which fetch it completes, so once rows have been
  // noted, they always are.
  if (source.locateRow || notedOffsets) {
    // The copy prefetches into the next tile.
    int64_t together =
                source.locateRow ? source.rowsTogether : kPrefetchDistance,
            count = llvm::alignTo(rows + kPrefetchDistance, together);
    if (!notedOffsets)
      notedOffsets = allocate(2 * rows, present.getType());
    loop(present.like(0), present.like(count / together), [&](Expr run) {
      Expr first = run * together,
           offset = source.locateRow ? source.locateRow(first.to(i32))
                                     : first * source.rowStride;
      for (int64_t row : llvm::seq(together))
        (*notedOffsets + first + row).store(offset + source.rowStride * row);
    });
  }
  if (source.locateScale) {
    if (!notedScales)
      notedScales = allocate(rows, start.element);
    loop(present.like(0), present, [&](Expr row) {
      (*notedScales + row).store(source.locateScale(row.to(i32)).load());
    });
  }
}

Expr ScalarPanel::widen(Expr stored, Expr row) const {
  Expr values = holdsE4M3 ? widenE4M3(stored) : stored.to(start.element);
  return notedScales ? values * (*notedScales + row).load() : values;
}

void ScalarPanel::fetch(Matrix source, std::optional<Expr> rowCount,
                        const std::optional<RowChoice> &cleared) {
  Expr present = countPresent(source, rowCount, rows);
  sourceElement = source.start.element;
  holdsE4M3 = source.holdsE4M3;
  noteRows(source, present);
  notedAddress.store(source.start.address, sizeof(int64_t));
  notedStride.store(source.rowStride);
  notedCount.store(present);
  if (cleared)
    when(cleared->isAny, [&] { clearRows(cleared->contains); });
  if (!llvm::is_contained(arriving, this))
    arriving.push_back(this);
  storeZeros(present, present.like(rows));
}

void ScalarPanel::storeZeros(Expr firstRow, Expr endRow) {
  int64_t perLine = kCacheLine / getByteWidth(start.element);
  int64_t linesPerRow = getRowStride() / perLine;
  Expr zeros = Expr::real(firstRow.getBuilder(),
                          VectorType::get(perLine, start.element), 0);
  loop(firstRow * linesPerRow, endRow * linesPerRow,
       [&](Expr line) { (start + line * perLine).store(zeros); });
}

void ScalarPanel::clearRows(function_ref<Expr(Expr)> isCleared) {
  ImplicitLocOpBuilder &builder = start.address.getBuilder();
  Expr zero = Expr::constant(builder, builder.getI64Type(), 0);
  takeCopy().finish(zero);
  loop(zero, zero.like(rows), [&](Expr row) {
    when(isCleared(row.to(builder.getI32Type())),
         [&] { storeZeros(row, row + 1); });
  });
}

SideJob ScalarPanel::takeCopy() {
  llvm::erase(arriving, this);
  Expr address = notedAddress.as(start.address.getType()).load();
  Matrix source{{address, sourceElement}, notedStride.load(), columns};
  if (notedOffsets)
    source.locateRow = [this](Expr row) {
      return (*notedOffsets + row).load();
    };
  Expr count = notedCount.load();
  notedCount.store(count.like(0));

  int64_t size = std::min(kCacheLine / getByteWidth(start.element), columns);
  int64_t perRow = divideUp(columns, size);
  auto copyPiece = [=, this](Expr index) {
    Expr row = index / perRow, column = index % perRow * size;
    // The last piece of a row overlaps the one before.
    if (columns % size != 0)
      column = min(column, columns - size);
    Pointer from = source.getRow(row) + column;
    int64_t ahead = divideUp(kPrefetchDistance, perRow);
    prefetch(notedOffsets ? source.getRow(row + ahead) + column
                          : from + source.rowStride * ahead);
    at(row, column).store(widen(from.loadVector(size), row));
  };
  return {count * perRow, rows * perRow, copyPiece};
}

void ScalarColumn::fetch(Matrix source, std::optional<Expr> rowCount) {
  Expr present = countPresent(source, rowCount, rows);
  loop(present.like(0), present, [&](Expr row) {
    (start + row).store(source.getRow(row).load().to(start.element));
  });
  loop(present, present.like(rows), [&](Expr row) {
    (start + row).store(Expr::real(row.getBuilder(), start.element, 0));
  });
}
