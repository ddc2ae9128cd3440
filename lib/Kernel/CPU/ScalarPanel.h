//===- ScalarPanel.h - Rows whose elements are broadcast ------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_SCALARPANEL_H
#define ATTN_LIB_KERNEL_CPU_SCALARPANEL_H

#include "Matmul.h"

namespace mlir::attn::cpu {

/// Row-major rows in scratch memory, widened to the score type.
///
/// A fetch only notes its source. The copy is a side job for the next product,
/// or for whoever uses the panel first.
class ScalarPanel : public Panel {
public:
  /// An odd number of cache lines, so that a column spreads over all of the
  /// cache's sets.
  static int64_t getRowStride(int64_t columns, Type element);

  /// `allocate` gives scratch memory for a number of elements of a type. A
  /// fetch adds the panel to `arriving`.
  ScalarPanel(std::function<Pointer(int64_t, Type)> allocate, Type element,
              int64_t rows, int64_t columns,
              SmallVectorImpl<ScalarPanel *> &arriving);

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;
  /// The side job is empty if it has been taken since the last fetch.
  SideJob takeCopy();

  int64_t getRowStride() const { return getRowStride(columns, start.element); }
  Pointer at(Expr row, Expr column) const {
    return start + row * getRowStride() + column;
  }

private:
  /// Completes the copy first.
  void clearRows(function_ref<Expr(Expr)> isCleared);
  /// Takes i64s.
  void storeZeros(Expr firstRow, Expr endRow);

  void noteRows(const Matrix &source, Expr present);
  Expr widen(Expr stored, Expr row) const;

  std::function<Pointer(int64_t, Type)> allocate;
  Pointer start;
  Pointer notedAddress, notedStride, notedCount;
  /// For each row, if the source has them.
  std::optional<Pointer> notedOffsets, notedScales;
  Type sourceElement;
  bool holdsE4M3 = false;
  int64_t rows, columns;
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
