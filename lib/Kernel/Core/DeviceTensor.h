//===- DeviceTensor.h - Where a tile of rows is stored, and how -----------===//
//
// A schedule asks for rows of a sequence, and gets a `Matrix` to hand to a
// panel. So it works alike for dense, ragged and paged tensors, in any type.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_DEVICETENSOR_H
#define ATTN_LIB_KERNEL_CORE_DEVICETENSOR_H

#include "Memory.h"

namespace mlir::attn {

/// Indices along the first and the third dimension of a tensor.
struct RowPlace {
  Expr entry, row;
};

/// Where a sequence has its rows, in all tensors of the queries or of the keys.
struct RowMap {
  /// One after the other: from `origin` in a ragged batch, and otherwise in the
  /// sequence's own batch entry.
  static RowMap getConsecutive(Expr sequence, std::optional<Expr> origin);

  /// How many rows lie together, in tiles of `tileRows` that start at multiples
  /// of that.
  int64_t countTogether(int64_t tileRows) const;

  /// An i64.
  Expr sequence;
  /// Takes a local index among the sequence's rows.
  std::function<RowPlace(Expr)> find;
  /// The rows of a page, or 0 if there are no pages.
  int64_t pageRows = 0;
};

/// A buffer of shape [batch, head, row] or [batch, head, row, feature], as a
/// kernel sees it.
struct DeviceTensor {
  Pointer start;
  SmallVector<Expr, 4> strides;
  int64_t columns;
  /// Its place among the launch's operands.
  int64_t operand = 0;
  /// The stride between the layers of a stack of partial results. Other tensors
  /// have none.
  Expr stackStride = {};
  /// As in `Matrix`.
  bool holdsE4M3 = false;
  /// Indexed by sequence and head, or else like the rows.
  std::optional<DeviceArray> scales = std::nullopt;

  Matrix getMatrix(Expr batch, Expr head) const {
    return {start + (batch * strides[kBatchDim] + head * strides[kHeadDim]),
            strides[kRowDim], columns};
  }
  /// A tile of `tileRows` rows of a sequence, from `first` on.
  Matrix getTile(const RowMap &map, Expr head, Expr first,
                 int64_t tileRows) const;
};

/// The rows that one workgroup owns.
struct RowBlock {
  /// Local indices, as i64s. In a ragged batch, `batch` numbers the sequences,
  /// and `first` the rows of one.
  Expr batch, head, first;
  /// An i32, and at least 1.
  Expr count;
  /// An i32, if the launch has several workgroups for these rows.
  std::optional<Expr> piece = std::nullopt;
  /// In a ragged batch, the local index of the sequence's first row.
  std::optional<Expr> origin = std::nullopt;

  RowMap getMap() const { return RowMap::getConsecutive(batch, origin); }
  /// Each piece has its own layer of a stack.
  Matrix of(const DeviceTensor &tensor) const;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_DEVICETENSOR_H
