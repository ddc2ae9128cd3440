//===- Defined.cpp - Integer ops without undefined behaviour --------------===//

#include "attn/Analysis/Scalar/Defined.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

void attn::makeDefined(Operation *op, MutableArrayRef<Expr> operands) {
  using namespace arith;
  bool isSigned = isa<DivSIOp, RemSIOp, CeilDivSIOp, FloorDivSIOp>(op);
  bool divides = isSigned || isa<DivUIOp, RemUIOp, CeilDivUIOp>(op);
  if (!divides && !isa<ShLIOp, ShRSIOp, ShRUIOp>(op))
    return;
  Type type = getElementTypeOrSelf(operands[0]);
  unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : type.getIntOrFloatBitWidth();
  Expr &right = operands[1];
  if (!divides) {
    right = right & (width - 1);
    return;
  }
  Expr isUndefined = equal(right, 0);
  if (isSigned)
    isUndefined = isUndefined |
                  (equal(right, -1) & equal(operands[0], llvm::minIntN(width)));
  right = select(isUndefined, right.like(1), right);
}
