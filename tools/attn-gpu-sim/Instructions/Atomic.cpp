//===- Atomic.cpp - atom and red ------------------------------------------===//
//
// A kernel with atomics runs on one host thread, so these are plain updates.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

#include <algorithm>

namespace attn::sim {

/// The last argument is the operand that only `cas` has.
template <typename T>
using Update = T (*)(T old, T operand, T replacement);

template <typename T>
static T add(T a, T b) {
  if constexpr (isPair<T>)
    return {add(a.low, b.low), add(a.high, b.high)};
  else
    return T(a + b);
}

template <typename T>
static Update<T> takeUpdate(Decoder &decoder) {
  if constexpr (std::is_integral_v<T>) {
    static constexpr std::pair<std::string_view, Update<T>> updates[] = {
        {"min", [](T old, T x, T) { return std::min(old, x); }},
        {"max", [](T old, T x, T) { return std::max(old, x); }},
        {"and", [](T old, T x, T) -> T { return old & x; }},
        {"or", [](T old, T x, T) -> T { return old | x; }},
        {"xor", [](T old, T x, T) -> T { return old ^ x; }},
        {"exch", [](T, T x, T) { return x; }},
        {"cas", [](T old, T x, T replacement) {
           return old == x ? replacement : old;
         }}};
    for (auto [name, update] : updates)
      if (decoder.take(name))
        return update;
  }
  if constexpr (std::is_same_v<T, uint32_t>) {
    if (decoder.take("inc"))
      return [](T old, T x, T) -> T { return old >= x ? 0 : old + 1; };
    if (decoder.take("dec"))
      return
          [](T old, T x, T) -> T { return old == 0 || old > x ? x : old - 1; };
  }
  decoder.require({"add"});
  return [](T old, T x, T) { return add(old, x); };
}

template <typename T>
static void decodeUpdate(Decoder &decoder, Space space, unsigned count) {
  constexpr Type type = getType<T>();
  Update<T> update = takeUpdate<T>(decoder);
  size_t first = decoder.getName() == "atom" ? 1 : 0;
  Address address = decoder.bindAddress(first, space);
  std::vector<Slot> operands = decoder.bindSources(first + 1, type, count);
  Slot replacement = decoder.countOperands() > first + 2
                         ? decoder.bindSource(first + 2, type)
                         : operands[0];
  std::vector<Slot> results =
      first ? decoder.bindResults(0, type, count) : std::vector<Slot>();

  decoder.emit([=](Warp &warp, LaneMask lanes) {
    MemoryAccess access(warp, address, lanes, count * sizeof(T));
    forEachBit(lanes, [&](unsigned lane) {
      T *values = reinterpret_cast<T *>(access.updateAtomically(lane));
      for (unsigned i = 0; i < count; ++i) {
        T old = values[i];
        values[i] = update(old, LaneReader<T>(warp, operands[i])[lane],
                           LaneReader<T>(warp, replacement)[lane]);
        if (!results.empty())
          warp.getLanes<Word<T>>(results[i])[lane] = toWord(old);
      }
    });
  });
}

static void checkVector(Decoder &decoder, Space space, Type type,
                        unsigned count) {
  decoder.requireTarget(90);
  decoder.requireVersion(81);
  if (space != Space::Global && space != Space::Generic)
    decoder.refuse("a vector must be in global memory");
  if (type.isInteger() || type.elementBits > 32 || count * type.getBits() > 128)
    decoder.refuse("a vector holds up to 16 bytes of f16, bf16 or f32");
}

bool decodeAtomic(Decoder &decoder) {
  if (!decoder.isAnyOf({"atom", "red"}))
    return false;
  takeMemoryHints(decoder);
  decoder.builder.kernel.hasAtomics = true;
  decoder.take("noftz");
  Space space = decoder.takeSpace();
  unsigned count = decoder.takeVectorSize();
  Type type = decoder.takeType();
  if (count > 1)
    checkVector(decoder, space, type, count);
  dispatch<uint16_t, uint32_t, int32_t, uint64_t, int64_t, Half, BFloat,
           Pair<Half>, Pair<BFloat>, float, double>(
      decoder, type,
      [&]<typename T>(T) { decodeUpdate<T>(decoder, space, count); });
  return true;
}

} // namespace attn::sim
