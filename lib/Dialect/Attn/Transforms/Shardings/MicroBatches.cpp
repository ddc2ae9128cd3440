//===- MicroBatches.cpp - Parts that one rank computes in turn ------------===//

#include "MicroBatches.h"

#include "StoredShardings.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

static SplitAttr findMicroSplit(const Mesh &mesh, ArrayRef<SplitAttr> splits) {
  const SplitAttr *found = llvm::find_if(splits, [&](SplitAttr split) {
    return mesh.hasMicroAxis(split.getAxes());
  });
  return found == splits.end() ? nullptr : *found;
}

static SmallVector<Splits, 0> readSignature(func::FuncOp function) {
  auto splits = llvm::map_to_vector<0>(function.getArguments(), readSplits);
  for (unsigned result : llvm::seq(function.getNumResults()))
    splits.push_back(readResultSplits(function, result));
  return splits;
}

int64_t attn::countMicroBatches(const Mesh &mesh, func::FuncOp function) {
  bool isUsed = llvm::any_of(readSignature(function), [&](Splits &splits) {
    return findMicroSplit(mesh, splits);
  });
  return isUsed ? mesh.countMicroBatches() : 1;
}

static LogicalResult checkSignature(const Mesh &mesh, func::FuncOp function) {
  bool hasTurns = countMicroBatches(mesh, function) > 1;
  for (auto [index, splits] : llvm::enumerate(readSignature(function))) {
    bool isArgument = index < function.getNumArguments();
    auto error = [&, index = index] {
      return isArgument ? emitError(function.getArgument(index).getLoc())
                              << "argument " << index << ": "
                        : emitError(function.getLoc())
                              << "result " << index - function.getNumArguments()
                              << ": ";
    };
    SplitAttr split = findMicroSplit(mesh, splits);
    if (split &&
        (!mesh.hasMicroAxis(split.getAxes().back()) || !split.isConsecutive()))
      return error() << "micro-batches are consecutive pieces of a rank's "
                        "part, so 'micro' must be the last axis of a split "
                        "that is not zigzag, striped or balanced";
    if (hasTurns && !split && isArgument && getAliasedResult(function, index))
      return error() << "each micro-batch would update all of it; split it "
                        "along 'micro'";
  }
  return success();
}

static SmallVector<StringAttr> getCrossedAxes(Operation *op) {
  return TypeSwitch<Operation *, SmallVector<StringAttr>>(op)
      .Case<AllGatherOp, ReduceScatterOp>([](auto typed) {
        return llvm::to_vector(typed.getSplit().getAxes());
      })
      .Case([](AllToAllOp typed) {
        return llvm::to_vector(typed.getGatherSplit().getAxes());
      })
      .Case<AllReduceOp, ExchangeOp, NeighborOp>([](auto typed) {
        return llvm::to_vector(
            typed.getAxes().template getAsRange<StringAttr>());
      })
      .Default(SmallVector<StringAttr>());
}

LogicalResult attn::checkMicroBatches(const Mesh &mesh, func::FuncOp function,
                                      Block &local) {
  if (mesh.countMicroBatches() == 1)
    return success();
  if (failed(checkSignature(mesh, function)))
    return failure();
  WalkResult result = local.walk([&](Operation *op) -> WalkResult {
    if (!mesh.hasMicroAxis(getCrossedAxes(op)))
      return success();
    return emitError(op->getLoc(),
                     "this needs several micro-batches at once, but they run "
                     "in turn; split its tensors along 'micro', or sum over "
                     "micro-batches in an scf.for");
  });
  return failure(result.wasInterrupted());
}
