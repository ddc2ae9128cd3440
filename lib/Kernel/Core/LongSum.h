//===- LongSum.h - Sums whose error does not grow with their length -------===//
//
// Adding n terms one by one loses up to n roundings, and stalls altogether once
// a term is below the sum's last bit. So terms are added in short runs, and the
// runs by Kahan's method, which feeds what one addition has lost into the next.
// That is as accurate as pairwise summation, and costs one addition a term.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_LONGSUM_H
#define ATTN_LIB_KERNEL_CORE_LONGSUM_H

#include "attn/Support/Control.h"

namespace mlir::attn {

/// Like `loop(0, count, {&values}, body)`. Where `isSum` is set, `body` may
/// only add terms to that value, since it sees the sum of one run.
void loopWithSums(Expr count, SmallVectorImpl<Expr> &values,
                  ArrayRef<bool> isSum, function_ref<void(Expr)> body);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_LONGSUM_H
