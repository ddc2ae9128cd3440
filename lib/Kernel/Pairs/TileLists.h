//===- TileLists.h - The tiles that the data leaves -----------------------===//
//
// Before a sparse kernel, another lists for each block of the wave the tiles to
// visit. The host never sees the lists. One has room for all tiles:
//
//   masked count, count, tiles that need a mask, ...gap..., full tiles
//
// Each kind is stored from its own end, and runs from the last tile downward.
// Where blocks take turns at a tile, as many words follow with their turns.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_TILELISTS_H
#define ATTN_LIB_KERNEL_PAIRS_TILELISTS_H

#include "Kernel/Core/Launch.h"

namespace mlir::attn {

struct LocalAttention;

/// All numbers are i32s.
struct TileList {
  /// The tile of a step, which is meaningless from `count` on.
  Expr get(Expr step) const;
  /// How many earlier blocks visit that tile, if the blocks take turns.
  Expr getTurn(Expr step) const;
  Expr locate(Expr step) const;

  Pointer words;
  Expr capacity;
  /// The first steps need a mask.
  Expr maskedCount, count;
};

class TileLists {
public:
  /// Makes the lists for the kernel of `launch`, and passes them.
  TileLists(Launch &launch, const LocalAttention &attention);
  void passScalars(Launch &launch, const LocalAttention &attention);

  /// Takes local i64s: a block's first row, and one of its query heads with
  /// its K/V head.
  TileList get(Workgroup &workgroup, Expr batch, Expr head, Expr keyHead,
               Expr firstRow) const;

private:
  enum class Heads { All, Each, Group };

  Value emitLists(Launch &user, const LocalAttention &attention) const;

  int64_t blockRows;
  /// Which query heads share a list.
  Heads sharing;
  DeviceArray lists;
  Expr capacity, firstListed;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_TILELISTS_H
