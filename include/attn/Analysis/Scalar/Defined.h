//===- Defined.h - Integer ops without undefined behaviour ----------------===//

#ifndef ATTN_ANALYSIS_SCALAR_DEFINED_H
#define ATTN_ANALYSIS_SCALAR_DEFINED_H

#include "attn/Support/Expr.h"

namespace mlir::attn {

/// Replaces the operands for which `op` is undefined.
void makeDefined(Operation *op, MutableArrayRef<Expr> operands);

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_SCALAR_DEFINED_H
