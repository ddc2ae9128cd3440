//===- ScalarPanel.cpp - Rows whose elements are broadcast ----------------===//

#include "ScalarPanel.h"

#include "Pieces.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::cpu;

/// How many of a panel's `rows` come from its source, as an i64.
static Expr countPresent(Matrix source, std::optional<Expr> rowCount,
                         int64_t rows) {
  Expr all = source.rowStride.like(rows);
  return rowCount ? clampTo(rowCount->to(all.getType()), all) : all;
}

/// Fills `rows` of `destination`, those past `present` with zeros.
static void copyRows(Matrix source, Expr present, Matrix destination,
                     int64_t rows, int64_t lanes) {
  ImplicitLocOpBuilder &builder = present.getBuilder();
  Type element = destination.start.element;
  auto forEachVector = [&](auto visit) {
    for (int64_t column = 0; column < destination.columns; column += lanes)
      visit(column, std::min(lanes, destination.columns - column));
  };
  loop(present.like(0), present, [&](Expr row) {
    forEachVector([&](int64_t column, int64_t count) {
      (destination.getRow(row) + column)
          .store((source.getRow(row) + column).loadVector(count).to(element));
    });
  });
  loop(present, present.like(rows), [&](Expr row) {
    forEachVector([&](int64_t column, int64_t count) {
      (destination.getRow(row) + column)
          .store(Expr::real(builder, VectorType::get(count, element), 0));
    });
  });
}

int64_t ScalarPanel::getRowStride(int64_t columns, Type element) {
  int64_t perLine = kCacheLine / getByteWidth(element);
  return (divideUp(columns, perLine) | 1) * perLine;
}

ScalarPanel::ScalarPanel(Pointer start, Pointer note, int64_t rows,
                         int64_t columns, int64_t lanes,
                         SmallVectorImpl<ScalarPanel *> &prefetches)
    : start(start), notedAddress(note), notedStride(note + 1),
      notedCount(note + 2), rows(rows), columns(columns), lanes(lanes),
      prefetches(prefetches) {}

void ScalarPanel::fetch(Matrix source, std::optional<Expr> rowCount) {
  sourceElement = source.start.element;
  notedAddress.store(source.start.address, sizeof(int64_t));
  notedStride.store(source.rowStride);
  notedCount.store(countPresent(source, rowCount, rows));
  if (!llvm::is_contained(prefetches, this))
    prefetches.push_back(this);
}

Matrix ScalarPanel::getSource() const {
  Expr address = notedAddress.as(start.address.getType()).load();
  return {{address, sourceElement}, notedStride.load(), columns};
}

void ScalarPanel::complete() {
  llvm::erase(prefetches, this);
  Expr count = notedCount.load();
  when(0 <= count, [&] {
    copyRows(getSource(), count, {start, count.like(getRowStride()), columns},
             rows, lanes);
    notedCount.store(count.like(-1));
  });
}

void ScalarColumn::fetch(Matrix source, std::optional<Expr> rowCount) {
  Expr present = countPresent(source, rowCount, rows);
  copyRows(source, present, {start, present.like(1), 1}, rows, /*lanes=*/1);
}
