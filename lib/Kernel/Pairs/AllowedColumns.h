//===- AllowedColumns.h - A mask on a tile of scores ----------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H
#define ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H

#include "TilePairs.h"

namespace mlir::attn {

/// The columns that each row may see, as i32s. Either list may be empty, which
/// leaves that side open.
struct AllowedColumns {
  /// If the tile needs a mask, sets to -inf its other scores, and those that
  /// fail the pairs' condition.
  void mask(Tile &scores, const TilePairs &pairs) const;

  Rows begin, end;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H
