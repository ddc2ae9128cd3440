//===- PairTiles.h - Tiles of a bias and of a mask ------------------------===//
//
// A CPU's vectors run down the rows of a tile, so it would have to gather each
// from as many lines of a clause's tensor. It copies the tile first instead,
// and sees on the way which rows it can skip.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_PAIRTILES_H
#define ATTN_LIB_KERNEL_PAIRS_PAIRTILES_H

#include "Geometry.h"

namespace mlir::attn {

class PairTiles {
public:
  /// The top left of a tile's pairs in a clause's tensor, with queries as rows.
  using Locator = function_ref<Matrix(const DeviceArray &)>;

  /// Limits the workgroup to those of `rows` that the clauses leave a pair, and
  /// fetches the tiles if the target wants them. The counts are i32s.
  void fetch(Workgroup &workgroup, const Geometry &geometry,
             function_ref<RowRange()> rows, Locator locate, Expr queryCount,
             Expr keyCount);

  /// These are empty unless the tile has been fetched.
  ElementReader readBias() const;
  ElementReader readAllow() const;

private:
  std::unique_ptr<PairTile> bias, allow;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_PAIRTILES_H
