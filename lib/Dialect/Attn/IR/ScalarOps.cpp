//===- ScalarOps.cpp - What a kernel can compute on one element -----------===//

#include "attn/Dialect/Attn/IR/ScalarOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

bool attn::isSupportedElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isSupportedReal(type) || isE4M3(type);
}

LogicalResult attn::verifyInlinable(Operation &op) {
  if (isa<math::IPowIOp, arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return op.emitOpError("cannot be inlined into a kernel");
  if (!isa<tensor::ExtractOp>(op) &&
      !isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()))
    return op.emitOpError("cannot be inlined into a kernel; only arith, math "
                          "and tensor.extract ops can");
  for (Type type : op.getResultTypes())
    if (!type.isIndex() && !isSupportedElement(type))
      return op.emitOpError("cannot be inlined into a kernel with a result of ")
             << type
             << "; expected index, i1, i8, i16, i32, i64, f8E4M3FN, f16, "
                "bf16, f32 or f64";
  if (auto rounding = dyn_cast<arith::TruncFOp>(op);
      rounding && rounding.getRoundingmode())
    return op.emitOpError(
        "cannot be inlined into a kernel with a rounding mode");
  return success();
}
