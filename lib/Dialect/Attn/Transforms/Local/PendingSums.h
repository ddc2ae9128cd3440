//===- PendingSums.h - Sums across ranks that can wait --------------------===//
//
// A linear op can take each rank's terms in place of their sum. Two products
// that are added, as in a parallel attention and MLP block, then need one
// all-reduce.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_PENDINGSUMS_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_PENDINGSUMS_H

#include "LocalBuilder.h"
#include "attn/Analysis/Scalar/Structured.h"

namespace mlir::attn {

/// Whether the only user of `tensor` may take its terms.
bool mayStayPending(Value tensor);

/// The axes along which all inputs of `op` are terms, if it can take them so.
/// Otherwise this adds up those that are, and gives no axes.
SmallVector<StringAttr> settleSums(LocalBuilder &builder, const Mesh &mesh,
                                   Operation *op,
                                   MutableArrayRef<Shard> operands);

/// Makes the body of a linear op or of a sum work in the type of its
/// destination, and take that of its inputs.
void widenBody(ImplicitLocOpBuilder &builder, linalg::GenericOp op);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_LOCAL_PENDINGSUMS_H
