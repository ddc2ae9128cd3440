//===- EightBitQueries.h - Q of e4m3 --------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EIGHTBITQUERIES_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EIGHTBITQUERIES_H

#include "mlir/IR/Operation.h"

namespace mlir::attn {

/// Widens each Q of e4m3 to the type of its result, and marks the op with
/// `eight_bit_products`. Later passes then know only one type for both. A
/// kernel that has such products narrows Q again, which loses nothing.
void widenEightBitQueries(Operation *root);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_SHARDINGS_EIGHTBITQUERIES_H
