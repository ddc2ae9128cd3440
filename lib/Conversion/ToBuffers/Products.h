//===- Products.h - The products that BLAS takes, and their types ---------===//

#ifndef ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H
#define ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H

#include "attn/Analysis/Scalar/Structured.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Dot products of rows are left to a kernel, which can fuse them.
std::optional<Contraction> getProduct(linalg::LinalgOp op);

/// Gives a product the 16-bit tensors that both operands were widened from, and
/// the 16-bit result that it is only rounded to. BLAS multiplies those exactly,
/// adds in f32 and rounds once, so no rounding comes or goes.
void narrowProducts(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H
