//===- Integer.cpp - Integer arithmetic -----------------------------------===//
//
// Signed overflow wraps here as it does on a GPU: the build passes -fwrapv.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

#include <algorithm>
#include <limits>

namespace attn::sim {

template <typename T>
using Wide = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<
        sizeof(T) == 2, uint32_t,
        std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <typename T>
static T multiplyHigh(T a, T b) {
  return Wide<T>(a) * b >> 8 * sizeof(T);
}

template <typename T, typename Multiply>
static void emitProduct(Decoder &decoder, Multiply multiply) {
  using Result = decltype(multiply(T(), T()));
  if (decoder.getName() == "mul")
    return emitLanewise(decoder, multiply);
  emitLanewise(decoder, [=](T a, T b, Result c) -> Result {
    return multiply(a, b) + c;
  });
}

template <typename T>
static void decodeProduct(Decoder &decoder) {
  if (decoder.take("hi"))
    return emitProduct<T>(decoder, [](T a, T b) { return multiplyHigh(a, b); });
  if constexpr (sizeof(T) < 8)
    if (decoder.take("wide"))
      return emitProduct<T>(decoder, [](T a, T b) { return Wide<T>(a) * b; });
  decoder.require({"lo"});
  emitProduct<T>(decoder, [](T a, T b) -> T { return a * b; });
}

/// The forms that read or write the carry flag.
template <typename T>
static void decodeCarrying(Decoder &decoder, bool setsCarry) {
  std::string_view name = decoder.getName();
  constexpr Type type = getType<T>();
  bool subtracts = name.starts_with("sub");
  Slot left = decoder.bindSource(1, type), right = decoder.bindSource(2, type);
  if (name.starts_with("mad")) {
    bool isHigh = decoder.takeAny({"hi", "lo"}) == "hi";
    Slot product = decoder.builder.getTemporarySlot(type.getBits());
    decoder.emit(makeLanewise(
        [=](T a, T b) -> T { return isHigh ? multiplyHigh(a, b) : a * b; },
        product, left, right));
    left = product;
    right = decoder.bindSource(3, type);
  }

  using Unsigned = std::make_unsigned_t<T>;
  auto compute = [=](Unsigned a, Unsigned b, bool carry) {
    return subtracts ? Wide<Unsigned>(a) - b - carry
                     : Wide<Unsigned>(a) + b + carry;
  };
  Slot flag = decoder.builder.getCarrySlot();
  Slot carryIn =
      name.ends_with('c') ? flag : decoder.builder.getConstantSlot(false, 1);
  // The result may overwrite a source, so the new flag is computed first.
  Slot carryOut = decoder.builder.getTemporarySlot(1);
  decoder.emit(makeLanewise(
      [=](T a, T b, bool carry) -> bool {
        return compute(a, b, carry) >> 8 * sizeof(T);
      },
      carryOut, left, right, carryIn));
  decoder.emit(makeLanewise(
      [=](T a, T b, bool carry) -> T { return compute(a, b, carry); },
      decoder.bindResult(0, type), left, right, carryIn));
  if (setsCarry)
    decoder.emit(makeMaskwise(std::identity(), flag, carryOut));
}

template <typename T>
static auto takeExtremum(Decoder &decoder) {
  bool isMax = decoder.getName() == "max";
  T lowest = std::numeric_limits<T>::min();
  if (decoder.take("relu")) {
    decoder.requireTarget(90);
    lowest = 0;
  }
  return [=](T a, T b) { return std::max((a < b) == isMax ? b : a, lowest); };
}

template <typename T>
static void decodePacked(Decoder &decoder) {
  decoder.requireTarget(90);
  auto emit = [&](auto function) {
    emitLanewise(decoder, [=](Pair<T> a, Pair<T> b) {
      return Pair<T>{function(a.low, b.low), function(a.high, b.high)};
    });
  };
  if (decoder.getName() == "add")
    emit(std::plus<T>());
  else if (decoder.isAnyOf({"min", "max"}))
    emit(takeExtremum<T>(decoder));
  else
    decoder.refuse();
}

template <typename T>
static void decodeIntegerArithmetic(Decoder &decoder) {
  std::string_view name = decoder.getName();
  if (name == "add")
    emitLanewise(decoder, [](T a, T b) -> T { return a + b; });
  else if (name == "sub")
    emitLanewise(decoder, [](T a, T b) -> T { return a - b; });
  else if (name == "neg")
    emitLanewise(decoder, [](T a) -> T { return -a; });
  else if (name == "abs")
    emitLanewise(decoder, [](T a) -> T { return a > 0 ? a : -a; });
  else if (name == "min" || name == "max")
    emitLanewise(decoder, takeExtremum<T>(decoder));
  // A GPU never traps in a division. By zero, the result is unspecified.
  else if (name == "div")
    emitLanewise(decoder, [](T a, T b) -> T {
      return b == 0 ? -1 : std::cmp_equal(b, -1) ? -a : a / b;
    });
  else if (name == "rem")
    emitLanewise(decoder, [](T a, T b) -> T {
      return b == 0 ? -1 : std::cmp_equal(b, -1) ? 0 : a % b;
    });
  else
    decodeProduct<T>(decoder);
}

bool decodeInteger(Decoder &decoder) {
  std::optional<Type> type = decoder.peekType();
  bool usesCarry = decoder.isAnyOf({"addc", "subc", "madc"});
  if (!type || !type->isInteger() ||
      !(usesCarry || decoder.isAnyOf({"add", "sub", "neg", "abs", "min", "max",
                                      "div", "rem", "mul", "mad"})))
    return false;
  bool setsCarry = decoder.take("cc");
  if (type->elements == 2)
    dispatch<Pair<uint16_t>, Pair<int16_t>>(
        decoder, decoder.takeType(),
        [&]<typename T>(Pair<T>) { decodePacked<T>(decoder); });
  else if (usesCarry || setsCarry)
    dispatch<uint32_t, int32_t, uint64_t, int64_t>(
        decoder, decoder.takeType(),
        [&]<typename T>(T) { decodeCarrying<T>(decoder, setsCarry); });
  else
    dispatchInteger(decoder, decoder.takeType(), [&]<typename T>(T) {
      decodeIntegerArithmetic<T>(decoder);
    });
  return true;
}

} // namespace attn::sim
