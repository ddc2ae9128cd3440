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

private:
  /// One thread's share of a copy between a panel and device memory.
  struct Chunk {
    Pointer shared, global;
    Expr row;
    /// How many elements lie before the row's end; negative in the padding.
    Expr elementsLeft;
    /// Whether that is less than a chunk for some thread.
    bool mayBeCut;
  };
  void forEachChunk(Matrix matrix, function_ref<void(Chunk)> visit) const;

  const Threads &threads;
  Pointer start;
  int64_t rows, columns;
  /// In elements.
  int64_t chunkSize, stripSize;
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
