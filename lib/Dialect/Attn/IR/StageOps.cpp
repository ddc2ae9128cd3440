//===- StageOps.cpp - Pipeline stages and micro-batches -------------------===//

#include "attn/Dialect/Attn/IR/Attn.h"

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult HandOverOp::verify() {
  StageAttr from = getFromAttr(), to = getToAttr();
  if (from == to || (from && to && from.getAxis() != to.getAxis()))
    return emitOpError("expects different stages of one axis");
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("expects ") << getType().getNumDynamicDims()
                                   << " sizes, but got " << getSizes().size();
  return success();
}

LogicalResult HandOverOp::verifySymbolUses(SymbolTableCollection &) {
  return success(llvm::all_of(
      std::array{getFromAttr(), getToAttr()}, [&](StageAttr stage) {
        return succeeded(
            verifyStage([&] { return emitOpError(); }, *this, stage));
      }));
}
