//===- Move.cpp - mov and cvta --------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

/// Takes the elements of a list into or out of one register, the first in the
/// low bits.
template <typename T>
static void decodePacking(Decoder &decoder, size_t listIndex) {
  size_t count = decoder.getElements(listIndex).size();
  if (count != 2 && count != 4)
    decoder.refuse("expected two or four elements");
  uint8_t bits = 8 * sizeof(T) / count;
  Type part{Type::Bits, bits};
  uint32_t mask = ~uint32_t(0) >> (32 - bits);

  if (listIndex == 0) {
    Slot whole = decoder.bindSource(1, getType<T>());
    unsigned shift = 0;
    for (Slot result : decoder.bindResults(0, part, count)) {
      decoder.emit(makeLanewise(
          [=](T x) { return uint32_t(x >> shift) & mask; }, result, whole));
      shift += bits;
    }
    return;
  }
  std::vector<Slot> parts = decoder.bindSources(1, part, count);
  Slot result = decoder.bindResult(0, getType<T>());
  auto join = [=](uint32_t low, uint32_t high) {
    return T(high & mask) << bits | (low & mask);
  };
  if (count == 2)
    return decoder.emit(
        makeLanewise([=](uint32_t a, uint32_t b) -> T { return join(a, b); },
                     result, parts[0], parts[1]));
  decoder.emit(makeLanewise(
      [=](uint32_t a, uint32_t b, uint32_t c, uint32_t d) -> T {
        return join(c, d) << 2 * bits | join(a, b);
      },
      result, parts[0], parts[1], parts[2], parts[3]));
}

static void decodeCopy(Decoder &decoder) {
  Type type = decoder.takeType();
  if (type == types::pred)
    return decoder.emit(makeMaskwise(std::identity(),
                                     decoder.bindResult(0, type),
                                     decoder.bindSource(1, type)));
  dispatchBits(decoder, type, [&]<typename T>(T) {
    for (size_t index : {0, 1})
      if (decoder.getElements(index).size() != 1)
        return decodePacking<T>(decoder, index);
    decoder.emit(makeLanewise([](T x) { return x; },
                              decoder.bindResult(0, type),
                              decoder.bindSource(1, type)));
  });
}

static void decodeAddressConversion(Decoder &decoder) {
  uint64_t window = getWindow(decoder.takeSpace());
  uint64_t change = decoder.take("to") ? -window : window;
  decoder.require({"u64"});
  emitLanewise(decoder, [=](uint64_t address) { return address + change; });
}

bool decodeMove(Decoder &decoder) {
  if (decoder.getName() == "mov")
    decodeCopy(decoder);
  else if (decoder.getName() == "cvta")
    decodeAddressConversion(decoder);
  else
    return false;
  return true;
}

} // namespace attn::sim
