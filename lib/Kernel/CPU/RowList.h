//===- RowList.h - Rows that are read where they lie ----------------------===//

#ifndef ATTN_LIB_KERNEL_CPU_ROWLIST_H
#define ATTN_LIB_KERNEL_CPU_ROWLIST_H

#include "Task.h"

namespace mlir::attn::cpu {

/// The addresses of a tile's rows. Those that do not exist, or are cleared,
/// point to zeros.
class RowList : public Panel {
public:
  /// Each fetch makes this the list that is `arriving`.
  RowList(Task &task, int64_t columns, RowList *&arriving);

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;

  /// These take and give i64s.
  Expr countRows() const { return count.load(); }
  Pointer getRow(Expr row) const {
    return {(addresses + row).as(addresses.address.getType()).load(), element};
  }

  /// Vectors of the score type, for `size` columns. Lanes past them are 0.
  /// Where `partsPairs` holds, two vectors have the even and the odd columns.
  Rows read(Pointer first, int64_t size) const;
  /// For bf16 that takes one instruction for each vector, and not two.
  bool partsPairs(int64_t size) const {
    return element.isBF16() && size % (2 * task.getLaneCount()) == 0;
  }

  int64_t getColumns() const { return columns; }

  /// What multiplies each row, if anything.
  std::optional<Pointer> scales;

private:
  friend class Prefetcher;

  int64_t countLines() const;
  void listLines();

  Task &task;
  int64_t columns;
  RowList *&arriving;
  Pointer addresses, count;
  /// `lines` has the addresses of the rows' cache lines, in the order in which
  /// to prefetch them.
  std::optional<Pointer> zeros, lines;
  Type element;
  bool holdsE4M3 = false;
};

/// Fetches a list's rows during a product. Only an even pace keeps the memory
/// busy: a burst stalls the core, and the memory then waits for the product.
class Prefetcher {
public:
  /// The product makes so many `passes` over all of `present`.
  Prefetcher(const RowList &arriving, const RowList &present, Expr passes);

  /// Does the share of so many elements of `present`.
  void advance(int64_t elements);

  /// For loops to carry: the next line, as a fixed-point number.
  SmallVector<Expr, 1> position;

private:
  Pointer lines;
  int64_t lineCount, elementCount;
  /// The share of one pass, in the same form.
  Expr pace;
};

} // namespace mlir::attn::cpu

#endif // ATTN_LIB_KERNEL_CPU_ROWLIST_H
