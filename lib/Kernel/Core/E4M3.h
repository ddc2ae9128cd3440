//===- E4M3.h - Floats of eight bits --------------------------------------===//
//
// LLVM has no such type, so kernels hold the bytes and convert by arithmetic.
// All functions take scalars or vectors.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_CORE_E4M3_H
#define ATTN_LIB_KERNEL_CORE_E4M3_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// What `toHalves` leaves out.
constexpr double kHalfToE4M3 = 256;

/// Turns the upper byte of each 16 bits of an i16 or i32 into the bits of an
/// f16, which is too small by `kHalfToE4M3`.
Expr toHalves(Expr words);

/// From i8 to f32.
Expr widenE4M3(Expr bytes);

/// From f32 to i8, to nearest even. What is too large becomes NaN.
Expr roundToE4M3(Expr values);

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_CORE_E4M3_H
