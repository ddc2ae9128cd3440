//===- E4M3.cpp - Floats of eight bits ------------------------------------===//

#include "E4M3.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;

Expr attn::toHalves(Expr words) {
  auto inEachHalf = [&](uint16_t bits) {
    return getElementTypeOrSelf(words).isInteger(16)
               ? words.like(static_cast<int16_t>(bits))
               : words.like(static_cast<int32_t>(bits * 0x10001U));
  };
  Expr sign = inEachHalf(0x8000), size = words & inEachHalf(0x7f00);
  // Only NaN has all seven bits, and its carry fills the wider exponent.
  Expr carry = (size + inEachHalf(0x100)) & sign;
  return (words & sign) | ((size | carry) >> 1);
}

Expr attn::widenE4M3(Expr bytes) {
  ImplicitLocOpBuilder &builder = bytes.getBuilder();
  return toHalves(bytes.toUnsigned(builder.getI16Type()) << 8)
             .bitcast(builder.getF16Type())
             .to(builder.getF32Type()) *
         kHalfToE4M3;
}

Expr attn::roundToE4M3(Expr values) {
  constexpr int64_t kDroppedBits = 20, kBiasChange = (127 - 7) << 3,
                    kNaN = 0x7f;
  // The last bit of a sum with `kCoarse` is worth the least subnormal number.
  constexpr double kLeastNormal = 0x1p-6, kCoarse = 0x1p14;
  ImplicitLocOpBuilder &builder = values.getBuilder();
  Expr bits = values.bitcast(builder.getI32Type()), size = bits & INT32_MAX;
  Expr half = ((1 << (kDroppedBits - 1)) - 1) + ((size >> kDroppedBits) & 1);
  Expr normal = min(((size + half) >> kDroppedBits) - kBiasChange, kNaN);
  Expr real = size.bitcast(builder.getF32Type());
  Expr subnormal = (real + kCoarse).bitcast(builder.getI32Type()) & 0xf;
  return (select(real < kLeastNormal, subnormal, normal) |
          ((bits >> 24) & 0x80))
      .to(builder.getI8Type());
}
