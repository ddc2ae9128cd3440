//===- Limits.h - The part of its tiles that a task uses ------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_LIMITS_H
#define ATTN_LIB_KERNEL_CPU_LIMITS_H

#include "Kernel/Core/Workgroup.h"

namespace mlir::attn::cpu {

/// See `Workgroup::limitRows`. They are i64s in the task's scratch memory.
class Limits {
public:
  static constexpr int64_t kWords = 3;

  /// Starts without any. Columns are used in whole steps.
  Limits(Pointer words, Tiling tiling, int64_t slotRows, int64_t columnStep)
      : words(words), tiling(tiling), slotRows(slotRows),
        columnStep(columnStep) {
    setRows(RowRange::upTo(Expr::constant(words.address.getBuilder(),
                                          words.element, tiling.rows)));
  }

  void setRows(RowRange rows) const {
    Expr begin = clampTo(rows.begin.to(words.element), tiling.rows),
         end = min(rows.end.to(words.element), tiling.rows);
    words.store(select(begin < end, begin / slotRows, begin.like(0)));
    (words + 1).store(
        select(begin < end, divideUp(end, slotRows), begin.like(0)));
    setColumns(begin.like(tiling.columns));
  }
  void setColumns(Expr count) const {
    (words + 2).store(divideUp(count, columnStep) * columnStep);
  }

  /// Both are 0 if no slot is used.
  Expr getFirstSlot() const { return words.load(); }
  Expr getEndSlot() const { return (words + 1).load(); }
  /// Of the scores.
  Expr getColumns() const { return (words + 2).load(); }

private:
  Pointer words;
  Tiling tiling;
  int64_t slotRows, columnStep;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_LIMITS_H
