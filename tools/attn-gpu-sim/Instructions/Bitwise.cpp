//===- Bitwise.cpp - Logic, shifts and bit fields -------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

#include <algorithm>

namespace attn::sim {

template <typename T>
constexpr uint32_t bitsOf = 8 * sizeof(T);

/// Shift counts saturate at the width of the type.
template <typename T>
static T shiftLeft(T value, uint32_t count) {
  return count < bitsOf<T> ? value << count : 0;
}

template <typename T>
static T shiftRight(T value, uint32_t count) {
  if constexpr (std::is_signed_v<T>)
    return value >> std::min(count, bitsOf<T> - 1);
  else
    return count < bitsOf<T> ? value >> count : 0;
}

/// Extends the low `length` bits by the signedness of T.
template <typename T>
static T extend(T value, uint32_t length) {
  uint32_t unused = bitsOf<T> - std::min(length, bitsOf<T>);
  return shiftRight(shiftLeft(value, unused), unused);
}

template <typename T>
static T makeFieldMask(uint32_t position, uint32_t length) {
  return shiftLeft(extend(T(-1), length), position);
}

static uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (unsigned index = 0; index < 4; ++index, selectors >>= 4) {
    uint32_t byte = (selectors & 4 ? high : low) >> 8 * (selectors & 3) & 0xFF;
    if (selectors & 8)
      byte = byte & 0x80 ? 0xFF : 0;
    result |= byte << 8 * index;
  }
  return result;
}

static uint32_t applyTruthTable(uint32_t a, uint32_t b, uint32_t c,
                                uint32_t table) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row)
    if (table >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

template <typename T>
static T reverseBits(T value) {
  T result = 0;
  for (unsigned bit = 0; bit < bitsOf<T>; ++bit)
    result = result << 1 | (value >> bit & 1);
  return result;
}

static void decodePredicateLogic(Decoder &decoder) {
  Slot left = decoder.bindSource(1, types::pred),
       result = decoder.bindResult(0, types::pred);
  if (decoder.getName() == "not")
    decoder.emit(makeMaskwise(std::bit_not<LaneMask>(), result, left));
  else
    decoder.emit(makeLogic(decoder.getName(), result, left,
                           decoder.bindSource(2, types::pred)));
}

template <typename T>
static void decodeSignless(Decoder &decoder) {
  std::string_view name = decoder.getName();
  if (name == "and")
    emitLanewise(decoder, [](T a, T b) -> T { return a & b; });
  else if (name == "or")
    emitLanewise(decoder, [](T a, T b) -> T { return a | b; });
  else if (name == "xor")
    emitLanewise(decoder, [](T a, T b) -> T { return a ^ b; });
  else if (name == "not")
    emitLanewise(decoder, [](T a) -> T { return ~a; });
  else if (name == "shl")
    emitLanewise(decoder,
                 [](T a, uint32_t count) { return shiftLeft(a, count); });
  else if (name == "popc")
    emitLanewise(decoder, [](T a) -> uint32_t { return std::popcount(a); });
  else if (name == "clz")
    emitLanewise(decoder, [](T a) -> uint32_t { return std::countl_zero(a); });
  else if (name == "brev")
    emitLanewise(decoder, [](T a) { return reverseBits(a); });
  else
    emitLanewise(decoder,
                 [](T field, T base, uint8_t position, uint8_t length) -> T {
                   T mask = makeFieldMask<T>(position, length);
                   return (base & ~mask) | (shiftLeft(field, position) & mask);
                 });
}

/// Takes `.wrap` or `.clamp`, and returns what it does to a bit count.
static auto takeCountMode(Decoder &decoder) {
  bool wraps = decoder.takeAny({"wrap", "clamp"}) == "wrap";
  return
      [=](uint32_t count) { return wraps ? count % 32 : std::min(count, 32u); };
}

template <typename T>
static void decodeSignAware(Decoder &decoder) {
  if (decoder.getName() == "shr")
    emitLanewise(decoder,
                 [](T a, uint32_t count) { return shiftRight(a, count); });
  else if (decoder.getName() == "szext")
    emitLanewise(decoder,
                 [limit = takeCountMode(decoder)](T a, uint32_t length) {
                   return extend(a, limit(length));
                 });
  else
    emitLanewise(decoder, [](T a, uint8_t position, uint8_t length) {
      return extend(shiftRight(a, position), length);
    });
}

static void decodeWordOnly(Decoder &decoder) {
  decoder.require({"b32"});
  if (decoder.getName() == "prmt")
    return emitLanewise(decoder, [](uint32_t a, uint32_t b, uint32_t c) {
      return permuteBytes(a, b, c);
    });
  if (decoder.getName() == "lop3")
    return emitLanewise(decoder,
                        [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
                          return applyTruthTable(a, b, c, table);
                        });
  auto limit = takeCountMode(decoder);
  if (decoder.getName() == "bmsk")
    return emitLanewise(decoder, [=](uint32_t position, uint32_t length) {
      return makeFieldMask<uint32_t>(limit(position), limit(length));
    });
  bool isLeft = decoder.takeAny({"l", "r"}) == "l";
  emitLanewise(decoder,
               [=](uint32_t low, uint32_t high, uint32_t count) -> uint32_t {
                 return (uint64_t(high) << 32 | low) >>
                        (isLeft ? 32 - limit(count) : limit(count));
               });
}

bool decodeBitwise(Decoder &decoder) {
  if (decoder.isAnyOf({"and", "or", "xor", "not"}) && decoder.take("pred"))
    decodePredicateLogic(decoder);
  else if (decoder.isAnyOf({"and", "or", "xor", "not", "shl", "popc", "clz",
                            "brev", "bfi"}))
    dispatchBits(decoder, decoder.takeType(),
                 [&]<typename T>(T) { decodeSignless<T>(decoder); });
  else if (decoder.isAnyOf({"shr", "szext", "bfe"}))
    dispatchInteger(decoder, decoder.takeType(),
                    [&]<typename T>(T) { decodeSignAware<T>(decoder); });
  else if (decoder.isAnyOf({"prmt", "lop3", "bmsk", "shf"}))
    decodeWordOnly(decoder);
  else
    return false;
  return true;
}

} // namespace attn::sim
