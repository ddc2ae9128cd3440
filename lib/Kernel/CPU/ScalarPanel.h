//===- ScalarPanel.h - Rows whose elements are broadcast ------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_SCALARPANEL_H
#define ATTN_LIB_KERNEL_CPU_SCALARPANEL_H

#include "Matmul.h"

namespace mlir::attn::cpu {

/// Row-major rows in scratch memory, widened to the score type.
///
/// A fetch only notes its source. The next product prefetches that, and the
/// copy waits until the panel is used, so it finds the rows in the cache.
class ScalarPanel : public Panel {
public:
  static constexpr int64_t kNoteWords = 3;

  /// An odd number of cache lines, so that a column spreads over all of the
  /// cache's sets.
  static int64_t getRowStride(int64_t columns, Type element);

  /// `note` has room for `kNoteWords` i64s. `prefetches` is the list that the
  /// next product takes.
  ScalarPanel(Pointer start, Pointer note, int64_t rows, int64_t columns,
              int64_t lanes, SmallVectorImpl<ScalarPanel *> &prefetches);

  void fetch(Matrix source, std::optional<Expr> rowCount) override;
  Prefetch getPrefetch() const { return {getSource(), rows}; }
  /// Copies the rows of the last fetch, unless that is done.
  void complete();

  int64_t getRowStride() const { return getRowStride(columns, start.element); }
  Pointer at(Expr row, Expr column) const {
    return start + row * getRowStride() + column;
  }

private:
  Matrix getSource() const;

  Pointer start;
  /// The parts of the note. The count is negative once the rows are copied.
  Pointer notedAddress, notedStride, notedCount;
  Type sourceElement;
  int64_t rows, columns, lanes;
  SmallVectorImpl<ScalarPanel *> &prefetches;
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
