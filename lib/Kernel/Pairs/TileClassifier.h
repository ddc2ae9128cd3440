//===- TileClassifier.h - Whether segments and where empty a tile ---------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H
#define ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H

#include "Geometry.h"
#include "SegmentRanges.h"

namespace mlir::attn {

/// Both may err towards a tile that needs a mask.
struct TileVerdict {
  Expr mayAllowSome, allowsAll;
};

/// For the query heads `[firstHead, endHead)` together. Takes local i64s, and
/// spans that exist. Only those along the columns may be longer than a tile.
TileVerdict classifyTiles(Workgroup &workgroup, const Geometry &geometry,
                          Expr batch, Expr firstHead, Expr endHead,
                          TileSpan queries, TileSpan keys);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H
