//===- Broadcast.h - Buffers whose positions share elements ---------------===//
//
// A caller may broadcast a tensor by a stride of 0, which only the host sees.
// All of these emit host code.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_BROADCAST_H
#define ATTN_LIB_KERNEL_CORE_BROADCAST_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// How many positions of a dimension have elements of their own.
Expr countDistinct(ImplicitLocOpBuilder &host, Value buffer, int64_t dim);

/// A view with only those positions in one dimension.
Value keepDistinct(ImplicitLocOpBuilder &host, Value buffer, int64_t dim);

/// A view in which each extent of 1 has the stride 0, so that any index reads
/// that one position.
Value broadcastSingles(ImplicitLocOpBuilder &host, Value buffer);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_BROADCAST_H
