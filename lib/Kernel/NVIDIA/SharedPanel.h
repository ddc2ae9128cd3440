//===- SharedPanel.h - Swizzled rows in shared memory ---------------------===//
//
// A panel is stored as strips of 128 or 64 bytes of each row, one strip after
// the other. Within a strip the 16-byte chunks of a row are permuted, so that
// one chunk of eight consecutive rows covers all banks. It is the swizzle that
// TMA and wgmma use.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_NVIDIA_SHAREDPANEL_H
#define ATTN_LIB_KERNEL_NVIDIA_SHAREDPANEL_H

#include "Kernel/Core/Workgroup.h"
#include "Threads.h"

namespace mlir::attn::nvidia {

class SharedPanel : public Panel {
public:
  static constexpr int64_t kAlignment = 1024;

  /// Columns are padded with zeros to a whole strip.
  static int64_t padColumns(Type element, int64_t columns);
  static int64_t getBytes(Type element, int64_t rows, int64_t columns) {
    return rows * padColumns(element, columns) * getByteWidth(element);
  }
  /// In elements.
  static int64_t getStripSize(Type element, int64_t columns);

  SharedPanel(const Threads &threads, Pointer start, int64_t rows,
              int64_t columns);

  /// Pads the columns to a strip of 128 bytes, as teams need it.
  void widenStrips();
  /// Says that the memory after the panel has the room for a second one.
  void enableAlternation() { firstStart = start; }
  void alternate(Expr turn) override;

  void fetch(Matrix source, std::optional<Expr> rowCount,
             const std::optional<RowChoice> &cleared) override;
  /// The reverse of `fetch`, but synchronous.
  void writeBack(Matrix destination, Expr rowCount) const;

  /// This thread's share of clearing rows, with no barrier after it.
  void storeZeros(function_ref<Expr(Expr)> isCleared) const;

  /// The element at the sum of a thread's coordinates and constant ones. `row`
  /// is a multiple of 8, and `threadColumn` has no bit in common with
  /// `column`; most of the sum is then an immediate.
  Pointer at(Expr threadRow, Expr threadColumn, int64_t row,
             int64_t column) const;

  const Threads &getThreads() const { return threads; }
  Pointer getStart() const { return start; }
  int64_t getStripSize() const { return stripSize; }
  Type getElement() const { return start.element; }
  int64_t getRows() const { return rows; }
  int64_t getColumns() const { return columns; }

protected:
  /// One thread's share of a copy between a panel and device memory.
  struct Chunk {
    /// Gives the place in the panel of one of its elements, counted from its
    /// first in steps of 16 bytes of the panel.
    function_ref<Pointer(int64_t)> locate;
    /// Null without a matrix.
    Pointer global;
    Expr row;
    /// How many elements lie before the row's end; negative in the padding.
    Expr elementsLeft;
    /// Whether that is less than a chunk for some thread.
    bool mayBeCut;
    bool startsRow;
  };
  /// A chunk has `size` elements.
  void forEachChunk(const Matrix *matrix, int64_t size,
                    function_ref<void(Chunk)> visit) const;
  /// Starts the copies of `fetch`, each chunk to its first place.
  void startCopies(const Matrix &source, std::optional<Expr> rowCount,
                   const std::optional<RowChoice> &cleared,
                   function_ref<void(Expr row, Expr isRead)> visitRow) const;

  const Threads &threads;
  Pointer start;
  int64_t rows, columns;
  /// In elements.
  int64_t chunkSize, stripSize;
  Pointer firstStart;
};

class SharedColumnValues : public ColumnValues {
public:
  SharedColumnValues(const Threads &threads, Pointer start, int64_t count)
      : threads(threads), start(start), count(count) {}

  void fetch(Matrix source, std::optional<Expr> rowCount) override;
  Expr get(Element at) override;

private:
  const Threads &threads;
  Pointer start;
  int64_t count;
};

} // namespace mlir::attn::nvidia

#endif // ATTN_LIB_KERNEL_NVIDIA_SHAREDPANEL_H
