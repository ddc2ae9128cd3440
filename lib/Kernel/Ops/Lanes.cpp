//===- Lanes.cpp - One loop of an op across the lanes of a vector ---------===//

#include "Lanes.h"

#include "Kernel/Core/Inliner.h"
#include "Kernel/Core/Vectors.h"
#include "attn/Analysis/Scalar/Structured.h"
#include "attn/Support/Control.h"

using namespace mlir;
using namespace mlir::attn;

std::optional<unsigned> attn::findContiguousLoop(linalg::GenericOp op,
                                                 OpOperand *operand) {
  auto type = cast<MemRefType>(operand->get().getType());
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  std::optional<unsigned> found;
  for (auto [result, extent, stride] :
       llvm::zip_equal(op.getMatchingIndexingMap(operand).getResults(),
                       type.getShape(), strides)) {
    auto loop = dyn_cast<AffineDimExpr>(result);
    if (!loop || extent == 1)
      continue;
    found = loop.getPosition();
    if (stride == 1)
      break;
  }
  return found;
}

std::optional<unsigned> attn::findSharedReduction(linalg::GenericOp op) {
  std::optional<Fold> fold = Fold::of(op);
  // A warp shuffles no other integers.
  if (!fold || !(isa<FloatType>(fold->term->get().getType()) ||
                 fold->term->get().getType().isInteger(32)))
    return std::nullopt;
  for (OpOperand *input : op.getDpsInputOperands())
    if (auto loop = findContiguousLoop(op, input);
        loop &&
        op.getIteratorTypesArray()[*loop] == utils::IteratorType::reduction)
      return loop;
  return std::nullopt;
}

Expr attn::getLaneNumbers(ImplicitLocOpBuilder &builder, int64_t count) {
  return {builder, arith::ConstantOp::create(
                       builder, builder.getI64VectorAttr(
                                    llvm::to_vector(llvm::seq(count))))};
}

static Expr getOffsets(Expr stride, Expr mask) {
  int64_t count = countLanes(mask);
  return getLaneNumbers(mask.getBuilder(), count) * stride;
}

Expr attn::loadStrided(Pointer first, Expr stride, Expr mask) {
  // As f32, because x86 would call a library to merge paths in 16 bits.
  Type type = Inliner::convertType(first.element);
  SmallVector<Expr> value{
      broadcastLike(Expr::constant(mask.getBuilder(), type, 0), mask)};
  branch(
      equal(stride, 1), {&value},
      [&] { value = {first.loadLanes(mask).to(type)}; },
      [&] { value = {first.read(getOffsets(stride, mask), mask).to(type)}; });
  return value.front();
}

void attn::storeStrided(Pointer first, Expr stride, Expr value, Expr mask) {
  // A store that has a mask is slow on AMD's Zen 3.
  auto storeNeighbours = [&] {
    branch(
        mask.getLane(countLanes(mask) - 1), [&] { first.store(value); },
        [&] { first.storeLanes(value, mask); });
  };
  branch(equal(stride, 1), storeNeighbours,
         [&] { first.write(getOffsets(stride, mask), value, mask); });
}
