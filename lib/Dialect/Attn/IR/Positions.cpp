//===- Positions.cpp - Index sets that are picked from others -------------===//

#include "attn/Dialect/Attn/IR/Positions.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult attn::checkSetsAreRuns(Operation *op) {
  // The runtime, and the formulas that ask for a part, only know runs.
  // The runtime also takes several, one after the other.
  bool takesSubsets =
      isa<SubsetOp, ClipOp, GroupsOp, NeededKeysOp, CountOp, PositionOp, TakeOp,
          PutOp, PickOp, PlaceOp, LocalSdpaOp, LocalSdpaPartialOp,
          LocalSdpaFinishOp, LocalSdpaBackwardOp, LocalSdpaTermsOp,
          LocalWeightSumsOp, LocalBiasBackwardOp, LocalCaptureBackwardOp>(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value set = operand.get();
    if (isa<IndexSetType>(set.getType()) && !set.getDefiningOp<RunOp>() &&
        !(takesSubsets && set.getDefiningOp<SubsetOp>()) &&
        !(!isa<DilateOp>(op) && set.getDefiningOp<IntervalsOp>()))
      return op->emitOpError("needs operand ")
             << operand.getOperandNumber()
             << " to be an index set that -attn-expand-index-sets has turned "
                "into attn.run";
  }
  return success();
}

Positions<Expr> attn::getPositions(ImplicitLocOpBuilder &builder, Value set) {
  if (auto subset = set.getDefiningOp<SubsetOp>())
    return getPositions(builder, subset.getSet())
        .at(getPositions(builder, subset.getIndices()));
  auto op = set.getDefiningOp<IntervalsOp>();
  if (!op)
    return getRun(builder, set);
  Intervals<Expr> intervals;
  for (auto [start, count] : llvm::zip_equal(op.getStarts(), op.getCounts()))
    intervals.append({builder, start}, {builder, count});
  return intervals;
}
