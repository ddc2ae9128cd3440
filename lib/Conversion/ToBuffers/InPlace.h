//===- InPlace.h - Giving tensors new values where they are -----*- C++ -*-===//

#ifndef ATTN_LIB_CONVERSION_TOBUFFERS_INPLACE_H
#define ATTN_LIB_CONVERSION_TOBUFFERS_INPLACE_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn {

/// Makes each of `values` end up in the buffer of its destination, all at once.
/// Returns them as they are there.
SmallVector<Value> overwrite(ImplicitLocOpBuilder &builder, ValueRange values,
                             ValueRange destinations);

/// Once values are computed in their destinations, moves their stores behind
/// the other stores. Those may read an earlier state of such a value, and
/// bufferization would refuse to overwrite it before.
void postponeStoresInPlace(Operation *root);

/// Makes a loop yield the buffers that it was given, as bufferization demands.
void yieldInPlace(scf::ForOp loop);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOBUFFERS_INPLACE_H
