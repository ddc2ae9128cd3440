//===- RegionMasks.cpp - Windows that a where region spells ---------------===//

#include "RegionMasks.h"

#include "Conditions.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// Narrows `window` by conjuncts of `condition`. Returns the rest, or null.
static Value takeWindows(const PairSpace &pairs, Value condition,
                         Window &window, DenseMap<Value, Value> &rests) {
  if (auto known = rests.find(condition); known != rests.end())
    return known->second;
  if (std::optional<Window> found =
          findWindow(pairs, condition, /*expected=*/true)) {
    window.narrowTo(*found);
    return rests[condition] = nullptr;
  }
  auto both = condition.getDefiningOp<arith::AndIOp>();
  if (!both)
    return condition;
  Value lhs = takeWindows(pairs, both.getLhs(), window, rests),
        rhs = takeWindows(pairs, both.getRhs(), window, rests);
  Value rest = lhs ? lhs : rhs;
  if (lhs == both.getLhs() && rhs == both.getRhs()) {
    rest = condition;
  } else if (lhs && rhs) {
    // The old op may have other users.
    OpBuilder builder(both);
    rest = arith::AndIOp::create(builder, both.getLoc(), lhs, rhs);
  }
  return rests[condition] = rest;
}

template <typename WholeOp>
static void raiseRegionMask(WholeOp op) {
  Block *where = op.getWhereBody();
  MaskAttr mask = op.getMaskAttr();
  if (!where || (mask && (mask.getBottomRight() || mask.isDilated())))
    return;
  PairSpace pairs{where->getArgument(kPairQuery), where->getArgument(kPairKey),
                  getExtent(op.getQuery(), kRowDim),
                  op.getClauses().get(Clause::Pages)
                      ? ShapedType::kDynamic
                      : getExtent(op.getKey(), kRowDim)};
  Window window;
  if (mask)
    window = {mask.getLeft(), mask.getCausal() ? 0 : mask.getRight()};
  OpOperand &yielded = where->getTerminator()->getOpOperand(0);
  DenseMap<Value, Value> rests;
  Value rest = takeWindows(pairs, yielded.get(), window, rests);
  if (rest == yielded.get())
    return;
  op.setMaskAttr(window.getMask(op.getContext()));
  IRRewriter rewriter(op.getContext());
  if (!rest)
    return rewriter.eraseBlock(where);
  yielded.set(rest);
  std::ignore = runRegionDCE(rewriter, *where->getParent());
}

void attn::raiseRegionMasks(func::FuncOp function) {
  function.walk(raiseRegionMask<SdpaOp>);
  function.walk(raiseRegionMask<SdpaBackwardOp>);
}
