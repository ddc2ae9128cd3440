//===- BulkSum.h - Terms of dQ, added to device memory by TMA -------------===//
//
// The product dS K contracts the keys, which are spread over the warpgroups. So
// dS goes through shared memory, and each of the two computes half of the
// result, in one or two *shares* of up to 64 columns. Every warp then adds its
// registers to the sum in the order in which it holds them: for each 16 rows
// and each 8 columns, four numbers of each lane. It takes one bulk reduction
// for a share where there is the shared memory to stage it. Only a sum of which
// a step takes some of the rows is row-major, and takes pairs of elements.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_BULKSUM_H
#define ATTN_LIB_KERNEL_HOPPER_BULKSUM_H

#include "Wgmma.h"

namespace mlir::attn::hopper {

class TiledFormat final : public SumFormat {
  bool isTiled() const override { return true; }
  void load(Tile &tile, Matrix sum, int64_t firstColumn, int64_t columns,
            Expr rowCount) const override;
  void store(Tile &tile, Matrix sum, int64_t columns,
             Expr rowCount) const override;
};

class BulkSum {
public:
  /// False if the tile cannot be halved, or registers are too few.
  static bool fits(const Tiling &tiling, const KernelShape &shape);

  BulkSum(WarpSpecializedBlock &block, const KernelShape &shape, bool isTiled);
  /// Takes what the block's channels leave, once they all exist.
  void allocateStaging();

  /// What the panel of K must be padded to.
  int64_t getKeyColumns() const { return keyColumns; }
  size_t countShares() const { return shares.size(); }

  /// \name The steps for one tile
  /// @{
  void setLeft(const PackedTile &gradients);
  /// Returns the tile to wait for. The shares come in order.
  Tile &issue(size_t share, const nvidia::SharedPanel &keys);
  /// Adds the product to the first `rowCount` rows; its others must be zero.
  void addTo(size_t share, Matrix sum, Expr rowCount);
  /// @}

  /// Waits until the sum has been read out of shared memory.
  void drain();

private:
  /// The second warpgroup has the rows below, or the columns to the right.
  struct Share {
    int64_t firstColumn, columns;
    std::unique_ptr<Tile> product = nullptr;
  };

  nvidia::SharedPanel getLeft() const;
  /// Where the running warpgroup's part starts.
  Expr getFirstRow() const;
  Expr getFirstColumn(const Share &share) const;
  void addInBulk(ArrayRef<Expr> registers, Pointer target, Expr columns,
                 Expr isAny);
  void addByRows(const Share &share, Matrix sum, Expr firstRow, Expr rowCount,
                 Expr columns);
  /// Emits `add` if a share's step of columns from `column` is within the sum.
  void whenInside(int64_t column, Matrix sum, Expr columns,
                  function_ref<void()> add);

  WarpSpecializedBlock &block;
  bool isTiled;
  /// Whether the halves are upper and lower, not left and right.
  bool splitsRows;
  /// Of the places of dS. A kernel with a list has no registers to keep them.
  nvidia::Threads::Lifetime addressLifetime;
  int64_t keyColumns;
  SmallVector<Share, 2> shares;
  /// One warpgroup may write dS while the other reads the one before.
  Pointer leftPanels;
  SmallVector<Expr, 1> leftIndex;
  std::optional<Pointer> staging;
};

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_BULKSUM_H
