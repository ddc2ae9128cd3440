//===- Float.cpp - Floating-point arithmetic ------------------------------===//
//
// The approximate instructions are as accurate as the host's library, which is
// better than a GPU promises.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

/// Applies a generic function to each element. 16-bit values are computed in
/// double precision and rounded once.
template <typename Function, typename T, typename... Rest>
static T compute(Function function, T first, Rest... rest) {
  if constexpr (isPair<T>)
    return {compute(function, first.low, rest.low...),
            compute(function, first.high, rest.high...)};
  else if constexpr (sizeof(T) == 2)
    return T(function(double(first), double(rest)...));
  else
    return function(first, rest...);
}

template <typename T, typename Function>
static void emitUnary(Decoder &decoder, Function function) {
  emitLanewise(decoder, [=](T a) { return compute(function, a); });
}

template <typename T, typename Function>
static void emitBinary(Decoder &decoder, Function function) {
  emitLanewise(decoder, [=](T a, T b) { return compute(function, a, b); });
}

template <typename T, bool IsMax>
static void decodeExtremum(Decoder &decoder) {
  auto pick = [propagatesNaN = decoder.take("NaN")](auto a, auto b) {
    // Of two zeros, the negative one is the smaller.
    bool isLess = (a < b) | ((a == b) & std::signbit(a));
    auto ordered = isLess == IsMax ? b : a;
    auto unordered = std::isnan(a) == propagatesNaN ? a : b;
    return std::isunordered(a, b) ? unordered : ordered;
  };
  if constexpr (std::is_same_v<T, float>)
    if (decoder.countOperands() == 4) {
      decoder.requireTarget(100);
      return emitLanewise(decoder,
                          [=](T a, T b, T c) { return pick(pick(a, b), c); });
    }
  emitBinary<T>(decoder, pick);
}

template <typename T>
static void decodeFloatArithmetic(Decoder &decoder) {
  std::string_view name = decoder.getName();
  if (name == "add")
    emitBinary<T>(decoder, std::plus());
  else if (name == "sub")
    emitBinary<T>(decoder, std::minus());
  else if (name == "mul")
    emitBinary<T>(decoder, std::multiplies());
  else if (name == "neg")
    emitUnary<T>(decoder, std::negate());
  else if (name == "abs")
    emitUnary<T>(decoder, [](auto a) { return std::abs(a); });
  else if (name == "min")
    decodeExtremum<T, false>(decoder);
  else if (name == "max")
    decodeExtremum<T, true>(decoder);
  else if (name == "ex2")
    emitUnary<T>(decoder, [](auto a) { return std::exp2(a); });
  else if (name == "tanh")
    emitUnary<T>(decoder, [](auto a) { return std::tanh(a); });
  else
    emitLanewise(decoder, [](T a, T b, T c) {
      return compute([](auto... x) { return std::fma(x...); }, a, b, c);
    });
}

/// The operations that only f32 and f64 have.
template <typename T>
static void decodeFullWidth(Decoder &decoder) {
  std::string_view name = decoder.getName();
  if (name == "div")
    emitLanewise(decoder, [](T a, T b) { return a / b; });
  else if (name == "rcp")
    emitLanewise(decoder, [](T a) { return 1 / a; });
  else if (name == "sqrt")
    emitLanewise(decoder, [](T a) { return std::sqrt(a); });
  else if (name == "rsqrt")
    emitLanewise(decoder, [](T a) { return 1 / std::sqrt(a); });
  else if (name == "lg2")
    emitLanewise(decoder, [](T a) { return std::log2(a); });
  else if (name == "sin")
    emitLanewise(decoder, [](T a) { return std::sin(a); });
  else if (name == "cos")
    emitLanewise(decoder, [](T a) { return std::cos(a); });
  else
    emitLanewise(decoder, [](T sign, T magnitude) {
      return std::copysign(magnitude, sign);
    });
}

/// All operands but the last have 16 bits.
template <typename T>
static void decodeMixedWidths(Decoder &decoder) {
  decoder.requireTarget(100);
  std::string_view name = decoder.getName();
  if (name == "add")
    emitLanewise(decoder, [](T a, float c) { return float(a) + c; });
  else if (name == "sub")
    emitLanewise(decoder, [](T a, float c) { return float(a) - c; });
  else if (name == "fma")
    emitLanewise(decoder, [](T a, T b, float c) {
      return std::fma(float(a), float(b), c);
    });
  else
    decoder.refuse();
}

bool decodeFloat(Decoder &decoder) {
  std::optional<Type> type = decoder.peekType();
  bool isFullWidth = decoder.isAnyOf(
      {"div", "rcp", "sqrt", "rsqrt", "lg2", "sin", "cos", "copysign"});
  if (!type || !type->isFloat() ||
      !(isFullWidth ||
        decoder.isAnyOf({"add", "sub", "mul", "neg", "abs", "min", "max", "ex2",
                         "tanh", "fma", "mad"})))
    return false;
  decoder.takeType();
  decoder.takeFlushToZero();
  decoder.takeAny({"approx", "full", "rn"});
  if (type->elementBits > 16)
    applyRounding(decoder, decoder.takeAny({"rz", "rm", "rp"}));
  takeSaturation(decoder, *type);
  if (*type == types::f32 && decoder.peekType())
    dispatch<Half, BFloat>(decoder, decoder.takeType(), [&]<typename T>(T) {
      decodeMixedWidths<T>(decoder);
    });
  else if (isFullWidth)
    dispatch<float, double>(
        decoder, *type, [&]<typename T>(T) { decodeFullWidth<T>(decoder); });
  else
    dispatch<float, double, Half, BFloat, Pair<float>, Pair<Half>,
             Pair<BFloat>>(decoder, *type, [&]<typename T>(T) {
      decodeFloatArithmetic<T>(decoder);
    });
  return true;
}

} // namespace attn::sim
