//===- Elementary.cpp - exp2, log, tanh and erf without a library ---------===//

#include "Elementary.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::attn;

using llvm::numbers::ln2;

namespace {
struct Format {
  explicit Format(Expr x)
      : real(cast<FloatType>(getElementTypeOrSelf(x.getType()))),
        integer(IntegerType::get(real.getContext(), real.getWidth())),
        fractionBits(real.getFPMantissaWidth() - 1),
        bias(APFloat::semanticsMaxExponent(real.getFloatSemantics())) {}

  /// Whether a series may stop before a term of this size.
  bool isNegligible(double term) const {
    return term < std::ldexp(2.0, -fractionBits);
  }

  FloatType real;
  Type integer;
  int fractionBits, bias;
};
} // namespace

static Expr evaluate(ArrayRef<double> coefficients, Expr x) {
  Expr sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = multiplyAdd(sum, x, x.like(coefficient));
  return sum;
}

/// Of 2^x between -1/2 and 1/2. The first coefficient is exactly 1.
static SmallVector<double> getExp2Coefficients(const Format &format) {
  // These minimise the largest relative error, which is 1.1e-7.
  if (format.real.isF32())
    return {1,
            0.693147004,
            0.240222424,
            0.0555073358,
            0.00967151299,
            0.00132647273};
  SmallVector<double> taylor;
  for (double next = 1;
       !format.isNegligible(next * std::pow(0.5, taylor.size()));
       next *= ln2 / taylor.size())
    taylor.push_back(next);
  return taylor;
}

Expr attn::polynomialExp2(Expr x) {
  Format format(x);
  x = select(x < -format.bias, x.like(-format.bias), x);

  // Adding this rounds to an integer, and leaves the biased exponent of its
  // power of two in the lowest bits.
  double rounder = std::ldexp(1.5, format.fractionBits) + format.bias;
  Expr shifted = x + rounder;
  Expr power = shifted.bitcast(format.integer) << format.fractionBits;
  Expr fraction = x - (shifted - rounder);
  return evaluate(getExp2Coefficients(format), fraction) *
         power.bitcast(format.real);
}

Expr attn::polynomialLog(Expr x) {
  // x = 2^exponent m, with m between sqrt(1/2) and sqrt(2).
  Format format(x);
  Expr bits = x.bitcast(format.integer);
  Expr lowest = x.like(llvm::numbers::inv_sqrt2).bitcast(format.integer);
  Expr exponent =
      (bits - lowest)
          .apply<arith::ShRSIOp>(Value(bits.like(format.fractionBits)));
  Expr m = (bits - (exponent << format.fractionBits)).bitcast(format.real);

  // log m = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s^2 < 0.03.
  Expr s = (m - 1) / (m + 1);
  SmallVector<double> series;
  while (!format.isNegligible(std::pow(0.03, series.size())))
    series.push_back(2.0 / (2 * series.size() + 1));
  Expr result = exponent.to(format.real) * ln2 + s * evaluate(series, s * s);
  return select(equal(x, x), result, x);
}

Expr attn::hyperbolicTangent(Expr x, function_ref<Expr(Expr)> exp2) {
  // Below this, the quotient would cancel.
  constexpr double kSmall = 0.25;
  Expr size = x.apply<math::AbsFOp>();
  Expr decay = exp2(size * (-2 * llvm::numbers::log2e));
  Expr large = ((1 - decay) / (1 + decay)).apply<math::CopySignOp>(Value(x));

  // The coefficients of x, x^3, ... follow from tanh' = 1 - tanh^2.
  Format format(x);
  SmallVector<double> series{1};
  while (true) {
    double square =
        std::inner_product(series.begin(), series.end(), series.rbegin(), 0.0);
    double next = -square / (2 * series.size() + 1);
    if (format.isNegligible(4 * std::abs(next) *
                            std::pow(kSmall, 2 * series.size())))
      break;
    series.push_back(next);
  }
  return select(size < kSmall, x * evaluate(series, x * x), large);
}

Expr attn::polynomialErf(Expr x) {
  // These minimise the largest error of erf. The first are of erf(x) / x - 1 in
  // x^2, below 1. The others are of log2 erfc(x), up to where erf rounds to 1.
  constexpr double kSmall[] = {0.128379166,  -0.37612626,   0.112835854,
                               -0.026853811, 0.00518832635, -0.000801017974,
                               7.8538098e-05};
  constexpr double kLarge[] = {-0.00116877223, -1.62325776,  -0.925346434,
                               -0.144617513,   0.0295044929, -0.0037479701,
                               0.000217173714};
  constexpr double kSaturated = 4;
  Expr size = x.apply<math::AbsFOp>();
  Expr large = 1 - polynomialExp2(evaluate(kLarge, minOrNaN(size, kSaturated)));
  return select(size < 1, multiplyAdd(x, evaluate(kSmall, x * x), x),
                large.apply<math::CopySignOp>(Value(x)));
}
