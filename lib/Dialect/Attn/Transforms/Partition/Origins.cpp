//===- Origins.cpp - The arguments that users know an op by ---------------===//

#include "Origins.h"

#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Dialect/Attn/IR/Attn.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;

/// Whether `op` only reshapes, moves or converts its first operand.
static bool passesOn(Operation *op) {
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  if (!structured)
    return isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                           tensor::CastOp, ShardOp>(op);
  Block &body = *structured.getBlock();
  return structured.getNumDpsInputs() == 1 && op->getNumResults() == 1 &&
         skipFloatCasts(body.getTerminator()->getOperand(0)) ==
             body.getArgument(0);
}

static Value findOrigin(Value tensor) {
  // Each op of a longer chain would walk all of it.
  constexpr int kMaxSteps = 16;
  for (int step = 0; step < kMaxSteps && passesOn(tensor.getDefiningOp());
       ++step)
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

SmallVector<std::string, 0> attn::nameArguments(Operation *op) {
  if (passesOn(op))
    if (Operation *origin = findOrigin(op->getOperand(0)).getDefiningOp())
      op = origin;
  SetVector<Value> origins(llvm::from_range,
                           llvm::map_range(getTensorOperands(op), findOrigin));
  SmallVector<std::string, 0> names;
  for (Value origin : origins) {
    auto argument = dyn_cast<BlockArgument>(origin);
    if (!argument || !isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      continue;
    auto named = argument.getLoc()->findInstanceOf<NameLoc>();
    names.push_back(named ? named.getName().str()
                          : "arg" + std::to_string(argument.getArgNumber()));
  }
  return names;
}
