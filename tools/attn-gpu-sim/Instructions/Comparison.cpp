//===- Comparison.cpp - setp and selp -------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

namespace attn::sim {

/// A comparison is the set of the outcomes for which it holds.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

static unsigned takeComparison(Decoder &decoder) {
  static constexpr std::pair<std::string_view, unsigned> comparisons[] = {
      {"lt", Less},
      {"le", Less | Equal},
      {"gt", Greater},
      {"ge", Greater | Equal},
      {"lo", Less},
      {"ls", Less | Equal},
      {"hi", Greater},
      {"hs", Greater | Equal},
      {"eq", Equal},
      {"ne", Less | Greater},
      {"num", Less | Equal | Greater},
      {"nan", Unordered}};
  for (auto [name, outcomes] : comparisons) {
    if (decoder.take(name))
      return outcomes;
    if (decoder.take(concat(name, 'u')))
      return outcomes | Unordered;
  }
  decoder.refuse("expected a comparison");
}

template <typename T>
static bool holds(unsigned outcomes, T a, T b) {
  return outcomes & (a < b    ? Less
                     : a == b ? Equal
                     : a > b  ? Greater
                              : Unordered);
}

static void decodeSetPredicate(Decoder &decoder) {
  unsigned outcomes = takeComparison(decoder);
  std::string_view logic = decoder.takeAny({"and", "or", "xor"});
  decoder.takeFlushToZero();
  Type type = decoder.takeType();
  Slot left = decoder.bindSource(1, type), right = decoder.bindSource(2, type);

  // The second result is the complement, or the test of the high halves.
  std::span<const Operand> results = decoder.getElements(0);
  for (size_t index = 0; index < results.size(); ++index) {
    Slot result = decoder.bindResult(results[index], types::pred);
    if (!logic.empty()) {
      Slot combined =
          std::exchange(result, decoder.builder.getTemporarySlot(1));
      decoder.emitAfter(makeLogic(logic, combined, result,
                                  decoder.bindSource(3, types::pred)));
    }
    dispatch<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, Half,
             BFloat, float, double, Pair<Half>, Pair<BFloat>>(
        decoder, type, [&]<typename T>(T) {
          auto test = [=](T a, T b) {
            if constexpr (isPair<T>)
              return index ? holds(outcomes, a.high, b.high)
                           : holds(outcomes, a.low, b.low);
            else
              return holds(index ? ~outcomes : outcomes, a, b);
          };
          decoder.emit(makeLanewise(test, result, left, right));
        });
  }
}

bool decodeComparison(Decoder &decoder) {
  if (decoder.getName() == "setp")
    decodeSetPredicate(decoder);
  else if (decoder.getName() == "selp")
    dispatchBits(decoder, decoder.takeType(), [&]<typename T>(T) {
      emitLanewise(decoder,
                   [](T a, T b, bool condition) { return condition ? a : b; });
    });
  else
    return false;
  return true;
}

} // namespace attn::sim
