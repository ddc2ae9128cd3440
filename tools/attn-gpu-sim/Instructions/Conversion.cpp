//===- Conversion.cpp - cvt -----------------------------------------------===//
//
// Integers pass through 64 bits, and floats on their way to an integer through
// f64. Both steps are exact, and spare an instance for each pair of types.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"
#include "Support/Float8.h"

#include <limits>

namespace attn::sim {

template <typename Visit>
static void dispatchAnyInteger(Decoder &decoder, Type type, Visit visit) {
  dispatch<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t,
           int64_t>(decoder, type, visit);
}

template <typename T>
static T convertSaturating(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value))
    return sizeof(T) == 8 ? T(uint64_t(1) << 63) : 0;
  if (value <= double(Limits::min()))
    return Limits::min();
  return value >= double(Limits::max()) ? Limits::max() : T(value);
}

static void convertFromInteger(Decoder &decoder, Type to, Type from) {
  Slot wide = decoder.bindSource(1, from), result = decoder.bindResult(0, to);
  if (from.getBits() < 64) {
    Slot narrow = std::exchange(wide, decoder.builder.getTemporarySlot(64));
    dispatchAnyInteger(decoder, from, [&]<typename From>(From) {
      decoder.emit(
          makeLanewise([](From x) { return int64_t(x); }, wide, narrow));
    });
  }
  if (to.isInteger())
    return dispatchAnyInteger(decoder, to, [&]<typename To>(To) {
      decoder.emit(
          makeLanewise([](uint64_t x) { return To(x); }, result, wide));
    });
  dispatchFloat(decoder, to, [&]<typename To>(To) {
    using Step = std::conditional_t<sizeof(To) == 2, double, To>;
    decoder.emit(
        from.kind == Type::Signed
            ? makeLanewise([](int64_t x) { return To(Step(x)); }, result, wide)
            : makeLanewise([](uint64_t x) { return To(Step(x)); }, result,
                           wide));
  });
}

static void convertToWholeNumber(Decoder &decoder, Type to, Type from) {
  Slot source = decoder.bindSource(1, from), result = decoder.bindResult(0, to);
  Slot whole = decoder.builder.getTemporarySlot(64);
  dispatchFloat(decoder, from, [&]<typename From>(From) {
    decoder.emit(makeLanewise([](From x) { return std::nearbyint(double(x)); },
                              whole, source));
  });
  if (to.isInteger())
    return dispatchAnyInteger(decoder, to, [&]<typename To>(To) {
      decoder.emit(makeLanewise(
          [](double x) { return convertSaturating<To>(x); }, result, whole));
    });
  dispatchFloat(decoder, to, [&]<typename To>(To) {
    decoder.emit(makeLanewise([](double x) { return To(x); }, result, whole));
  });
}

static void convertBetweenFloats(Decoder &decoder, Type to, Type from) {
  if (to.elements == 2 && from == types::f32) {
    decoder.requireTarget(80);
    return dispatch<Pair<Half>, Pair<BFloat>>(
        decoder, to, [&]<typename T>(Pair<T>) {
          emitLanewise(decoder, [](float high, float low) {
            return uint32_t(T(high).bits) << 16 | T(low).bits;
          });
        });
  }
  dispatchFloat(decoder, from, [&]<typename From>(From) {
    dispatchFloat(decoder, to, [&]<typename To>(To) {
      using Step = std::conditional_t<sizeof(From) == 2, float, From>;
      emitLanewise(decoder, [](From x) { return To(Step(x)); });
    });
  });
}

static uint32_t widenE4M3(uint8_t bits) {
  float value = std::bit_cast<E4M3>(bits);
  return std::isnan(value) ? 0x7FFF : Half(value).bits;
}

bool decodeConversion(Decoder &decoder) {
  if (decoder.getName() != "cvt")
    return false;
  if (decoder.take("satfinite")) {
    decoder.requireTarget(89);
    decoder.require({"rn", "e4m3x2", "f32"});
    emitLanewise(decoder, [](float high, float low) {
      return uint16_t(E4M3(high).bits << 8 | E4M3(low).bits);
    });
    return true;
  }
  Type to = decoder.takeType();
  if (to == Type{Type::Float, 16, 2} && decoder.take("e4m3x2")) {
    decoder.requireTarget(89);
    decoder.take("rn");
    emitLanewise(decoder, [](uint16_t pair) {
      return widenE4M3(pair >> 8) << 16 | widenE4M3(pair);
    });
    return true;
  }
  Type from = decoder.takeType();
  decoder.takeFlushToZero();
  std::string_view wholeRounding =
      decoder.takeAny({"rni", "rzi", "rmi", "rpi"});
  applyRounding(decoder, wholeRounding);
  applyRounding(decoder, to.elementBits > 16
                             ? decoder.takeAny({"rn", "rz", "rm", "rp"})
                             : decoder.takeAny({"rn"}));
  takeSaturation(decoder, to);
  if (from.isInteger())
    convertFromInteger(decoder, to, from);
  else if (!wholeRounding.empty())
    convertToWholeNumber(decoder, to, from);
  else
    convertBetweenFloats(decoder, to, from);
  return true;
}

} // namespace attn::sim
