//===- BulkSum.h - Terms of dQ, added to device memory by TMA -------------===//
//
// The product dS K contracts the keys, which are spread over the warpgroups. So
// dS goes through shared memory, and each of the two computes half of the
// result. Every warp then adds its registers to the sum with one bulk
// reduction, in the order in which it holds them: for each 16 rows and each 8
// columns, four numbers of each lane.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_BULKSUM_H
#define ATTN_LIB_KERNEL_HOPPER_BULKSUM_H

#include "Wgmma.h"

namespace mlir::attn::hopper {

class BulkSum {
public:
  /// Returns nothing if the tile cannot be halved, or registers are too few.
  static std::optional<SumFormat> getFormat(const Tiling &tiling,
                                            const KernelShape &shape);

  BulkSum(WarpSpecializedBlock &block, Type element, int64_t headSize);

  /// What the panel of K must be padded to.
  int64_t getKeyColumns() const;

  /// \name The steps for one tile
  /// @{
  void setLeft(const PackedTile &gradients);
  /// Returns the tile to wait for.
  Tile &issue(const nvidia::SharedPanel &keys);
  /// Adds the product to the first `rowCount` rows; its others must be zero.
  void addTo(Matrix sum, Expr rowCount);
  /// @}

  /// Waits until the sum has been read out of shared memory.
  void drain();

private:
  nvidia::SharedPanel getLeft() const;
  /// Where the running warpgroup's half starts.
  Expr getFirstRow() const;
  Expr getFirstColumn() const;

  WarpSpecializedBlock &block;
  /// Whether the halves are upper and lower, not left and right.
  bool splitsRows;
  int64_t pieceColumns;
  /// One warpgroup may write dS while the other reads the one before.
  Pointer leftPanels;
  SmallVector<Expr, 1> leftIndex;
  Pointer staging;
  std::unique_ptr<Tile> piece;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_BULKSUM_H
