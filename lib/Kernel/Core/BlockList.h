//===- BlockList.h - Blocks that one kernel lists for another -------------===//
//
// Where lengths are on the device, the host only knows a bound on the number of
// blocks. It launches that many, and those past the end of the list return.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_BLOCKLIST_H
#define ATTN_LIB_KERNEL_CORE_BLOCKLIST_H

#include "DeviceTensor.h"

namespace mlir::attn {

/// An entry of such a list. The fields that `RowBlock` adds are all present.
struct ListedBlock {
  RowBlock rows;
  /// i32s: how many workgroups share these rows, and if that is more than one,
  /// the row of the partial results that belongs to the first row and piece.
  Expr pieces, partialRow;
};

/// On the host.
struct BlockList {
  /// The caller frees the buffer.
  static BlockList allocate(ImplicitLocOpBuilder &host, Expr capacity,
                            bool isRagged, bool hasPieces);

  Value buffer;
  Expr capacity;
  bool isRagged, hasPieces;
};

/// In a kernel. Indices and the count are i32s.
class DeviceBlockList {
public:
  explicit DeviceBlockList(Pointer words) : words(words) {}

  Expr readCount() const;
  ListedBlock read(Expr index) const;
  void writeCount(Expr count) const { words.store(count); }
  void write(Expr index, const ListedBlock &block) const;

private:
  Pointer getEntry(Expr index) const;

  Pointer words;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_BLOCKLIST_H
