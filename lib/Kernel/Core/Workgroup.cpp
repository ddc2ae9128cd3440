//===- Workgroup.cpp - What a schedule asks of a target -------------------===//

#include "Workgroup.h"

#include "Elementary.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/IR/TypeUtilities.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::attn;

Workgroup::Workgroup(Location loc, Tiling tiling, Type element, Type result,
                     ArrayRef<Type> parameters)
    : builder(loc, loc.getContext()), tiling(tiling), element(element),
      scoreType(attn::getScoreType(element)) {
  function = LLVM::LLVMFuncOp::create(
      builder, "", LLVM::LLVMFunctionType::get(result, parameters));
  builder.setInsertionPointToStart(function->addEntryBlock(builder));
}

void Workgroup::returnIf(Expr isIdle) {
  Block *idle = function->addBlock(), *busy = function->addBlock();
  LLVM::CondBrOp::create(builder, isIdle, idle, busy);
  builder.setInsertionPointToStart(idle);
  SmallVector<Value> results;
  if (Type type = function->getFunctionType().getReturnType(); type.isInteger())
    results.push_back(Expr::constant(builder, type, 0));
  LLVM::ReturnOp::create(builder, results);
  builder.setInsertionPointToStart(busy);
}

Expr Workgroup::inAnyRow(const Rows &conditions) {
  Expr any = conditions.front();
  for (Expr condition : llvm::drop_begin(conditions))
    any = any | condition;
  return any.inAnyLane();
}

void Workgroup::shareLoop(Expr begin, Expr end, const Carried &carried,
                          function_ref<void(Expr)> body) {
  Expr first = begin + getThreadIndex().to(begin.getType());
  loop(begin.like(0), divideUp(max(end - first, 0), getThreadCount()), carried,
       [&](Expr turn) { body(first + turn * getThreadCount()); });
}

Expr Workgroup::exp2OfAny(Expr x) {
  // This power is the first to be infinite. `exp2` may round an exponent up to
  // it, so the last doubling is a step of its own.
  int limit = getElementTypeOrSelf(x).isF64() ? DBL_MAX_EXP : FLT_MAX_EXP;
  Expr doubling = select(limit - 1 < x, x.like(1), x.like(0));
  return exp2(minOrNaN(x, limit) - doubling) * (1 + doubling);
}

Expr Workgroup::tanh(Expr x) {
  return hyperbolicTangent(x, [&](Expr exponent) { return exp2(exponent); });
}

int64_t Workgroup::allocate(int64_t bytes, int64_t alignment) {
  int64_t offset = llvm::alignTo(scratchBytes, alignment);
  scratchBytes = offset + bytes;
  return offset;
}
