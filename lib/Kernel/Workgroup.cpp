//===- Workgroup.cpp - What a schedule asks of a target -------------------===//

#include "Workgroup.h"

#include "attn/Dialect/Attn/IR/Attn.h"

using namespace mlir;
using namespace mlir::attn;

Workgroup::Workgroup(Location loc, Plan plan, Type element, Type result,
                     ArrayRef<Type> parameters)
    : builder(loc, loc.getContext()), plan(plan), element(element),
      scoreType(attn::getScoreType(element)) {
  function = LLVM::LLVMFuncOp::create(
      builder, "", LLVM::LLVMFunctionType::get(result, parameters));
  builder.setInsertionPointToStart(function->addEntryBlock(builder));
}

Expr Workgroup::inAnyRow(const Rows &conditions) {
  Expr any = conditions.front();
  for (Expr condition : llvm::drop_begin(conditions))
    any = any | condition;
  return any.inAnyLane();
}

int64_t Workgroup::allocate(int64_t bytes, int64_t alignment) {
  int64_t offset = llvm::alignTo(scratchBytes, alignment);
  scratchBytes = offset + bytes;
  return offset;
}
