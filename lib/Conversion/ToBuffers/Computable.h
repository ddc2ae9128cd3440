//===- Computable.h - What kernels and views can stand for ----------------===//

#ifndef ATTN_LIB_CONVERSION_TOBUFFERS_COMPUTABLE_H
#define ATTN_LIB_CONVERSION_TOBUFFERS_COMPUTABLE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::attn {

/// Reports an op that does not write each element of its results exactly once.
LogicalResult checkResults(linalg::GenericOp op);

/// Reports the first op that no kernel and no view can stand for.
LogicalResult checkComputable(func::FuncOp function);

} // namespace mlir::attn

#endif // ATTN_LIB_CONVERSION_TOBUFFERS_COMPUTABLE_H
