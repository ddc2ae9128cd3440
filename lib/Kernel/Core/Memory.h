//===- Memory.h - Typed pointers for kernels ------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_MEMORY_H
#define ATTN_LIB_KERNEL_CORE_MEMORY_H

#include "attn/Dialect/Runtime/Runtime.h"
#include "attn/Support/Expr.h"

namespace mlir::attn {

/// The address of an `element`. Offsets count elements, as in C.
struct Pointer {
  Expr address;
  Type element;

  Pointer operator+(Expr offset) const;
  Pointer operator+(int64_t offset) const;
  Pointer as(Type other) const { return {address, other}; }

  Expr load() const;
  /// `alignment` is in bytes, and defaults to that of one element.
  Expr loadVector(int64_t count, int64_t alignment = 0) const;
  /// Stores an element or a vector of them.
  void store(Expr value, int64_t alignment = 0) const;

  /// These take an offset or a vector of them, and only touch memory where the
  /// condition holds. What `read` reads must not change while the kernel runs.
  /// @{
  Expr read(Expr offset, std::optional<Expr> condition = std::nullopt) const;
  void write(Expr offset, Expr value, Expr condition) const;
  /// @}

  /// These move a vector of consecutive elements, where `mask` holds.
  Expr loadLanes(Expr mask) const;
  void storeLanes(Expr value, Expr mask) const;
};

/// Any buffer, as a kernel sees it. Indices are integers or vectors of them,
/// and are ignored where the stride is a constant 0.
struct DeviceArray {
  Pointer at(ArrayRef<Expr> indices) const {
    return start + getOffset(indices);
  }
  /// Gives 0 unless `condition` holds.
  Expr read(ArrayRef<Expr> indices,
            std::optional<Expr> condition = std::nullopt) const;
  /// The same, and faster where the lanes of a vector turn out to read
  /// neighbours. The condition is a scalar.
  Expr readNearby(ArrayRef<Expr> indices,
                  std::optional<Expr> condition = std::nullopt) const;
  void write(ArrayRef<Expr> indices, Expr value, Expr condition) const {
    start.write(getOffset(indices), value, condition);
  }
  Expr getOffset(ArrayRef<Expr> indices) const;
  /// These convert from and to what is stored.
  Expr decode(Expr stored) const;
  Expr encode(Expr value) const;

  Pointer start;
  SmallVector<Expr, 4> strides;
  /// Whether the elements are bytes that stand for i1s.
  bool holdsFlags = false;
  /// Whether they are bytes that stand for f32s.
  bool holdsE4M3 = false;
};

/// Rows in device memory. `rowStride` is an i64.
struct Matrix {
  Pointer start;
  Expr rowStride;
  int64_t columns;
  /// If set, gives the offset of an i32 row in place of the stride. That still
  /// holds for `rowsTogether` rows from each multiple of their number.
  std::function<Expr(Expr)> locateRow = nullptr;
  int64_t rowsTogether = 1;

  /// \name For elements of one byte, which only a column panel can fetch
  /// @{
  /// They are integers otherwise.
  bool holdsE4M3 = false;
  /// If set, gives the f32 that multiplies an i32 row.
  std::function<Pointer(Expr)> locateScale = nullptr;
  /// @}

  Pointer getRow(Expr row) const {
    return start + (locateRow ? locateRow(row)
                              : row.to(rowStride.getType()) * rowStride);
  }
  Matrix dropRows(Expr count) const;
  /// At most `count` columns.
  Matrix sliceColumns(int64_t first, int64_t count) const {
    return withColumns(start + first, std::min(count, columns - first));
  }
  /// Exactly `count` columns.
  Matrix sliceColumns(Expr first, int64_t count) const {
    return withColumns(start + first, count);
  }

private:
  Matrix withColumns(Pointer first, int64_t count) const {
    Matrix result = *this;
    result.start = first;
    result.columns = count;
    return result;
  }
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_MEMORY_H
