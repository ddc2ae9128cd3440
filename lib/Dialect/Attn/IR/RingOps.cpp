//===- RingOps.cpp - Transfers between two ranks --------------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult StartOp::verify() {
  if (getSources().empty())
    return emitOpError("needs a tensor to send");
  for (Type type : getSources().getTypes())
    if (getDim() >= cast<ShapedType>(type).getShape().size())
      return emitOpError("names dimension ") << getDim() << " of " << type;
  return success();
}

void WaitOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Write::get());
}
