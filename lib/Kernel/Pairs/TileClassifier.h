//===- TileClassifier.h - What the data leaves of a tile ------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H
#define ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H

#include "Geometry.h"
#include "SegmentRanges.h"

namespace mlir::attn {

/// For the query heads `[firstHead, endHead)` together. Takes local i64s, and
/// spans that exist. Only those along the columns may be longer than a tile.
TileVerdict classifyTiles(Workgroup &workgroup, const Geometry &geometry,
                          Expr batch, Expr firstHead, Expr endHead,
                          TileSpan queries, TileSpan keys);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_TILECLASSIFIER_H
