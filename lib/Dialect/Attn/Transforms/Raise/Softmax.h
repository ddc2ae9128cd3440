//===- Softmax.h - The ways to normalise weights --------------------------===//

#ifndef ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SOFTMAX_H
#define ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SOFTMAX_H

#include "Tracer.h"

namespace mlir::attn {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// The op that gives `scalar`, through any conversions.
template <typename Op>
Op as(Value scalar) {
  return skipFloatCasts(scalar).getDefiningOp<Op>();
}

/// The value of a floating-point constant, through any conversions.
std::optional<double> getNumber(Value scalar);

/// Strips conversions, and positive constant factors and divisors.
Value skipFactors(Value scalar, double &factor);

/// A softmax along the keys, and its product with V.
struct Softmax {
  /// `weight` is a traced element of one side of the product that gives `sums`.
  static std::optional<Softmax> of(Tracer &tracer, Value weight,
                                   const Indexed &sums);
  /// The one that `scalar` is computed from, as a gradient is. It has no `out`.
  static std::optional<Softmax> findIn(Tracer &tracer, Value scalar);

  /// The weight is an exponential if it is not yet normalised.
  Value weight, score;
  /// One more score in each row, which has no value; or null.
  Value sink;
  /// `sums`, or their quotient if the weights are not yet normalised.
  Indexed out;
};

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_ATTN_TRANSFORMS_RAISE_SOFTMAX_H
