//===- ScalarPanel.cpp - Rows whose elements are broadcast ----------------===//

#include "ScalarPanel.h"

#include "Kernel/Core/E4M3.h"
#include "Kernel/Core/Vectors.h"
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

void ScalarPanel::Words::update(Expr firstRow, Expr endRow,
                                function_ref<Expr(Expr)> function) const {
  int64_t perLine = kCacheLine / getByteWidth(start.element);
  loop(firstRow * (stride / perLine), endRow * (stride / perLine),
       [&](Expr line) {
         Pointer place = start + line * perLine;
         place.store(function(place.loadVector(perLine)));
       });
}

static Expr toZero(Expr words) { return words.like(0); }

/// A row has an odd number of cache lines, so that a column spreads over all of
/// the cache's sets.
ScalarPanel::Words ScalarPanel::allocate(int64_t rowCount,
                                         int64_t columnCount) {
  int64_t perLine = kCacheLine / getByteWidth(multiplier.getWord()),
          stride = (divideUp(columnCount, perLine) | 1) * perLine;
  return {task.allocateArray(rowCount * stride, multiplier.getWord()), stride};
}

ScalarPanel::ScalarPanel(Task &task, const Multiplier &multiplier,
                         int64_t columns, PanelUse use,
                         SmallVectorImpl<ScalarPanel *> &arriving)
    : task(task), multiplier(multiplier), rows(task.getTiling().columns),
      columns(columns),
      notedAddress(task.allocateArray(4, task.getBuilder().getI64Type())),
      notedStride(notedAddress + 1), notedCount(notedAddress + 2),
      notedRows(notedAddress + 3), arriving(arriving) {
  notedCount.store(Expr::constant(task.getBuilder(), notedCount.element, 0));
  int64_t terms = multiplier.getTerms();
  if (terms == 1 || use != PanelUse::Plain)
    alongRows = allocate(rows, columns / terms);
  if (terms > 1 && use != PanelUse::Transposed)
    alongColumns = allocate(rows / terms, columns);
}

RightOperand ScalarPanel::getTransposed() const {
  return {
      [words = *alongRows](Expr k, Expr column) { return words.at(column, k); },
      1, alongRows->stride};
}

RightOperand ScalarPanel::getPlain() const {
  Words words = alongColumns ? *alongColumns : *alongRows;
  return {[words](Expr k, Expr column) { return words.at(k, column); },
          words.stride, 1};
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
      notedOffsets = task.allocateArray(2 * rows, present.getType());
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
      notedScales = task.allocateArray(rows, multiplier.getWord());
    loop(present.like(0), present, [&](Expr row) {
      (*notedScales + row).store(source.locateScale(row.to(i32)).load());
    });
  }
}

Expr ScalarPanel::widen(Expr stored, Expr row) const {
  Expr values = holdsE4M3 ? widenE4M3(stored) : stored.to(multiplier.getWord());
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
  notedRows.store(present);
  if (cleared)
    when(cleared->isAny, [&] { clearRows(cleared->contains); });
  if (!llvm::is_contained(arriving, this))
    arriving.push_back(this);
  int64_t terms = multiplier.getTerms(), step = RightOperand::kRun * terms;
  Expr end = divideUp(present, step) * step;
  if (alongRows)
    alongRows->update(present, end, toZero);
  if (alongColumns)
    alongColumns->update(divideUp(present, terms), end / terms, toZero);
}

void ScalarPanel::clearRows(function_ref<Expr(Expr)> isCleared) {
  Expr present = countRows();
  takeCopy().finish(present.like(0));
  loop(present.like(0), present, [&](Expr row) {
    Expr number = row.to(task.getBuilder().getI32Type());
    when(isCleared(number), [&] {
      if (alongRows)
        alongRows->update(row, row + 1, toZero);
      if (alongColumns)
        alongColumns->update(row / 2, row / 2 + 1, [&](Expr words) {
          return words & 0xffff << 16 * (1 - number % 2);
        });
    });
  });
}

void ScalarPanel::copyPaired(const Matrix &source, Expr row, Expr column,
                             int64_t size, Expr present) const {
  SmallVector<Expr, 2> both;
  for (int64_t term : {0, 1}) {
    Expr words = multiplier.loadWords(
        source.getRow(min(row + term, present - 1)) + column, size / 2);
    both.push_back(
        term == 0 ? words : select(row + term < present, words, words.like(0)));
    if (alongRows)
      alongRows->at(row + term, column / 2).store(both.back());
  }
  if (alongColumns)
    alongColumns->at(row / 2, column)
        .store(multiplier.pair(reinterpret(both[0], sourceElement),
                               reinterpret(both[1], sourceElement)));
}

SideJob ScalarPanel::takeCopy() {
  llvm::erase(arriving, this);
  Expr address = notedAddress.as(notedAddress.address.getType()).load();
  Matrix source{{address, sourceElement}, notedStride.load(), columns};
  if (notedOffsets)
    source.locateRow = [this](Expr row) {
      return (*notedOffsets + row).load();
    };
  Expr count = notedCount.load();
  notedCount.store(count.like(0));

  int64_t terms = multiplier.getTerms();
  int64_t size = std::min(
      kCacheLine / getByteWidth(multiplier.getWord()) * terms, columns);
  int64_t perRow = divideUp(columns, size);
  auto copyPiece = [=, this](Expr index) {
    Expr row = index / perRow * terms, column = index % perRow * size;
    // The last piece of a row overlaps the one before.
    if (columns % size != 0)
      column = min(column, columns - size);
    int64_t ahead = divideUp(kPrefetchDistance, perRow);
    for (int64_t term : llvm::seq(terms))
      prefetch(source.getRow(row + (ahead + term)) + column);
    if (terms > 1)
      return copyPaired(source, row, column, size, count);
    alongRows->at(row, column)
        .store(widen((source.getRow(row) + column).loadVector(size), row));
  };
  return {divideUp(count, terms) * perRow, rows / terms * perRow, copyPiece};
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
