//===- Elementary.h - exp2, log, tanh and erf without a library -----------===//
//
// They work on f32 and f64, scalars and vectors, to a few units in the last
// place, and pass NaN on.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_ELEMENTARY_H
#define ATTN_LIB_KERNEL_CORE_ELEMENTARY_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// Gives exactly 1 for 0, and exactly 0 below the normal range, -inf included.
/// `x` must not overflow it.
Expr polynomialExp2(Expr x);

/// For a positive, normal `x`.
Expr polynomialLog(Expr x);

/// `exp2` gets no positive argument.
Expr hyperbolicTangent(Expr x, function_ref<Expr(Expr)> exp2);

/// Only for f32.
Expr polynomialErf(Expr x);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_ELEMENTARY_H
