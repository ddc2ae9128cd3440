//===- ScalarPanel.h - Rows whose elements are broadcast ------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_SCALARPANEL_H
#define ATTN_LIB_KERNEL_CPU_SCALARPANEL_H

#include "Matmul.h"
#include "Task.h"

namespace mlir::attn::cpu {

/// Row-major words in scratch memory. If a word has several terms, the two
/// products need different ones: of neighbouring columns, or of neighbouring
/// rows.
///
/// A fetch only notes its source. The copy is a side job for the next product,
/// or for whoever uses the panel first.
class ScalarPanel : public Panel {
public:
  /// A fetch adds the panel to `arriving`.
  ScalarPanel(Task &task, const Multiplier &multiplier, int64_t columns,
              PanelUse use, SmallVectorImpl<ScalarPanel *> &arriving);

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  /// The side job is empty if it has been taken since the last fetch.
  SideJob takeCopy();

  /// An i64: those that the last fetch has found. The others up to a whole run
  /// of words are zero.
  Expr countRows() const { return notedRows.load(); }

  RightOperand getTransposed() const;
  RightOperand getPlain() const;

private:
  struct Words {
    Pointer at(Expr row, Expr column) const {
      return start + row * stride + column;
    }
    /// Replaces each word in some rows. It takes i64s.
    void update(Expr firstRow, Expr endRow,
                function_ref<Expr(Expr)> function) const;

    Pointer start;
    int64_t stride;
  };

  Words allocate(int64_t rowCount, int64_t columnCount);

  /// Completes the copy first.
  void clearRows(function_ref<Expr(Expr)> isCleared);
  void noteRows(const Matrix &source, Expr present);
  Expr widen(Expr stored, Expr row) const;
  /// Copies `size` columns of the rows of one word.
  void copyPaired(const Matrix &source, Expr row, Expr column, int64_t size,
                  Expr present) const;

  Task &task;
  Multiplier multiplier;
  int64_t rows, columns;
  /// By the direction of a word's terms. With one term, the first serves both.
  std::optional<Words> alongRows, alongColumns;
  /// `notedCount` has the rows that are still to be copied.
  Pointer notedAddress, notedStride, notedCount, notedRows;
  /// For each row, if the source has them.
  std::optional<Pointer> notedOffsets, notedScales;
  Type sourceElement;
  bool holdsE4M3 = false;
  SmallVectorImpl<ScalarPanel *> &arriving;
};

class ScalarColumn : public ColumnValues {
public:
  ScalarColumn(Pointer start, int64_t rows) : start(start), rows(rows) {}

  void fetch(Matrix source, std::optional<Expr> rowCount) override;
  Expr get(Element at) override { return (start + at.threadColumn).load(); }

private:
  Pointer start;
  int64_t rows;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_SCALARPANEL_H
