//===- DocumentSpans.h - Where the document of each row lies --------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_DOCUMENTSPANS_H
#define ATTN_LIB_KERNEL_PAIRS_DOCUMENTSPANS_H

#include "Kernel/Core/Launch.h"
#include "attn/Dialect/Attn/IR/Mask.h"

namespace mlir::attn {

struct LocalAttention;

/// A table with the global begin and end of the document of each of a rank's
/// queries and keys. It spares a block a search among the offsets. Unlike ids,
/// such bounds never fall, so they need no lists of tiles.
class DocumentSpans {
public:
  /// Fills and passes the table.
  DocumentSpans(Launch &launch, const LocalAttention &attention);

  /// `batch` is a local index, and the counts are those of the launch's sets.
  void applyTo(Mask<Expr> &mask, Expr batch, Expr queryCount,
               Expr keyCount) const;

private:
  DeviceArray table;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_DOCUMENTSPANS_H
