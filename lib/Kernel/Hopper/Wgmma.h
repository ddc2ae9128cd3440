//===- Wgmma.h - Products on tensor cores, by wgmma -----------------------===//
//
// A warpgroup issues a product and goes on. Until `awaitProducts` covers it,
// nothing may touch its result or change its operands.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_HOPPER_WGMMA_H
#define ATTN_LIB_KERNEL_HOPPER_WGMMA_H

#include "WarpSpecializedBlock.h"

namespace mlir::attn::hopper {

/// A panel as an operand, from some row or column on.
class SharedOperand {
public:
  /// The contracted index runs along the first `depth` columns.
  static SharedOperand alongRows(const nvidia::SharedPanel &panel,
                                 int64_t depth,
                                 std::optional<Expr> firstRow = std::nullopt);
  /// It runs down all rows. Columns that do not start a strip must end in it.
  static SharedOperand downRows(const nvidia::SharedPanel &panel,
                                std::optional<Expr> firstColumn = std::nullopt);

  /// A descriptor's lower word for the first step, and its upper word.
  Expr low;
  uint32_t high;
  /// What each step of 32 bytes adds to the lower word.
  SmallVector<int64_t> offsets;
  bool isTransposed;
  Type element;
};

/// A tile rounded to 16 bits, as a left operand in registers. With i8 it is
/// rounded to e4m3, and its columns are in the order of `transposeValues`.
struct PackedTile {
  PackedTile() = default;
  PackedTile(Tile &tile, Type element);

  /// Widens it again, into the tile that it was made of.
  void unpackTo(Tile &tile, Type element);
  /// Stores it for a product that contracts its rows. The running warp's part
  /// starts at `row` and `column`.
  void copyTo(const nvidia::SharedPanel &panel, Expr row, Expr column,
              Expr lane) const;

  /// For each square of 8 columns, one of each slot.
  SmallVector<Expr> words;
  int64_t slots = 0;
  nvidia::Division division;
};

/// result = left right
void issueProduct(Tile &result, const SharedOperand &left,
                  const SharedOperand &right);
/// result = left right^T, for the running warpgroup's rows of `left`.
void issueTransposed(WarpSpecializedBlock &block, Tile &result,
                     const nvidia::SharedPanel &left,
                     const nvidia::SharedPanel &right, int64_t depth);
/// sum += left right
void issueMultiplyAdd(Tile &sum, const PackedTile &left,
                      const nvidia::SharedPanel &right);
/// result = left right^T
void issueTransposed(Tile &result, const PackedTile &left,
                     const nvidia::SharedPanel &right);

/// Waits until only the last `pending` products are unfinished, and hands back
/// the `finished` results.
void awaitProducts(int64_t pending, ArrayRef<Tile *> finished);

/// Makes ordinary stores to shared memory visible to wgmma and TMA.
void publishSharedStores(ImplicitLocOpBuilder &builder);

} // namespace mlir::attn::hopper

#endif // ATTN_LIB_KERNEL_HOPPER_WGMMA_H
