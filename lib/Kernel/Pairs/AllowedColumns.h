//===- AllowedColumns.h - A mask on a tile of scores ----------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H
#define ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H

#include "Kernel/Core/Workgroup.h"

namespace mlir::attn {

/// The columns that each row may see, as i32s. Either list may be empty, which
/// leaves that side open.
struct AllowedColumns {
  /// If `isNeeded`, sets the other scores of a tile to -inf, given the number
  /// of its first column. `isAllowed` is a further condition, and may be empty.
  void mask(Tile &scores, Expr isNeeded, Expr firstColumn,
            const std::function<Expr(Element)> &isAllowed) const;

  Rows begin, end;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_ALLOWEDCOLUMNS_H
