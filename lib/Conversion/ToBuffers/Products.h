//===- Products.h - The products that BLAS takes, and their types ---------===//

#ifndef ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H
#define ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H

#include "attn/Analysis/Scalar/Structured.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Dot products of rows are left to a kernel, which can fuse them.
std::optional<Contraction> getProduct(linalg::LinalgOp op);

/// Spares products the kernels that would only convert their operands, round
/// their results or broadcast their biases.
void prepareProducts(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOBUFFERS_PRODUCTS_H
