//===- Scale.cpp - The scale of the scores, as kernels get it -------------===//

#include "Scale.h"

#include "attn/Analysis/Scalar/Softmax.h"

using namespace mlir;
using namespace mlir::attn;
using llvm::numbers::log2e;

constexpr double kSlackBits = 8;

ScoreScale ScoreScale::of(Expr whole) {
  Expr factor = select(keepsOrder(whole), whole, whole.like(1));
  return {whole,
          whole * log2e,
          factor,
          factor * log2e,
          kSlackBits / log2e / factor,
          keepsOrder(whole) ^ 1};
}

void ScoreScale::fitEightBits() {
  // The largest number of e4m3 is 2^8.8.
  headroom = slack;
  slack = slack * (8.75 / kSlackBits);
}

void ScoreScale::prepare(Tile &products) const {
  Carried carried;
  products.addTo(carried);
  when(hasRemainder, carried, [&] { multiplyBy(products, whole); });
}

ScaleOperand::ScaleOperand(Launch &launch, Scale scale) : scale(scale) {
  if (scale.buffer)
    array = launch.passArray(scale.buffer, ATTN_RT_READ);
}

ScoreScale ScaleOperand::pass(Launch &launch) const {
  Workgroup &workgroup = launch.getWorkgroup();
  if (array)
    return ScoreScale::of(array->read({}) * scale.constant);
  auto get = [&](double number) {
    return scale.isFixed ? Expr::real(workgroup.getBuilder(),
                                      workgroup.getScoreType(), number)
                         : launch.passReal(number);
  };
  double whole = scale.constant, factor = keepsOrder(whole) ? whole : 1;
  return {get(whole),
          get(whole * log2e),
          get(factor),
          get(factor * log2e),
          get(kSlackBits / log2e / factor),
          workgroup.getBoolean(!keepsOrder(whole))};
}
