//===- Scale.h - The scale of the scores, as kernels get it ---------------===//
//
// No kernel has an op's scale in its code, so ops that differ only in that
// share their kernels. The host multiplies a constant one with what it can,
// since a parameter takes no register and a product of two does.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_KERNEL_PAIRS_SCALE_H
#define ATTN_LIB_KERNEL_PAIRS_SCALE_H

#include "Kernel/Core/Launch.h"

namespace mlir::attn {

/// On the host: a constant, times the element of a buffer if there is one.
struct Scale {
  double constant;
  Value buffer = nullptr;
  /// Whether kernels may have the constant in their code.
  bool isFixed = false;
};

/// A scale, as a positive factor that the exponent takes for free and a
/// remainder that it cannot take. All are of the score type.
struct ScoreScale {
  static ScoreScale of(Expr whole);

  /// Puts weights into the upper range of e4m3, which has few small numbers.
  void fitEightBits();

  /// Applies the remainder. It must come before the mask.
  void prepare(Tile &products) const;

  /// The scale itself, and for an exponent of 2.
  Expr whole, binaryWhole;
  /// The same of the factor.
  Expr factor, binaryFactor;
  /// The difference of scores that makes a weight 2^8 times as large.
  Expr slack;
  /// An i1. The remainder is then the whole scale, and the factor 1.
  Expr hasRemainder;
  /// How far below the largest score a new reference lies.
  std::optional<Expr> headroom = std::nullopt;
};

/// Passes a scale to a kernel: its buffer here, and later its numbers.
class ScaleOperand {
public:
  ScaleOperand(Launch &launch, Scale scale);

  ScoreScale pass(Launch &launch) const;

private:
  Scale scale;
  std::optional<DeviceArray> array;
};

} // namespace mlir::attn

#endif // ATTN_LIB_KERNEL_PAIRS_SCALE_H
