//===- Lanewise.h - Instructions from scalar functions ----------*- C++ -*-===//
//
// Most instructions apply one function to each lane, and its C++ signature
// gives the types of their operands:
//
//   emitLanewise(decoder, [](int32_t a, int32_t b) { return int64_t(a) * b; });
//
// The function runs on all 32 lanes, which lets the host compiler vectorise it.
// It must therefore tolerate any argument.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_INSTRUCTIONS_LANEWISE_H
#define ATTN_SIM_INSTRUCTIONS_LANEWISE_H

#include "PTX/Decoder.h"
#include "Support/Float16.h"

#include <cstring>
#include <type_traits>
#include <utility>

namespace attn::sim {

/// The value of a packed type, such as f16x2.
template <typename T>
struct Pair {
  T low, high;
};

template <typename T>
constexpr bool isPair = requires(T value) { value.low; };

template <typename T>
constexpr Type getType() {
  if constexpr (std::is_same_v<T, bool>)
    return types::pred;
  else if constexpr (std::is_integral_v<T>)
    return {std::is_signed_v<T> ? Type::Signed : Type::Unsigned, 8 * sizeof(T)};
  else if constexpr (isPair<T>)
    return {getType<decltype(T::low)>().kind, 4 * sizeof(T), 2};
  else
    return {std::is_same_v<T, BFloat> ? Type::BFloat : Type::Float,
            8 * sizeof(T)};
}

/// Calls `visit(T())` for the candidate that is `type`. Bits count as unsigned.
template <typename... Candidates, typename Visit>
void dispatch(Decoder &decoder, Type type, Visit visit) {
  if (type.kind == Type::Bits)
    type.kind = Type::Unsigned;
  if (!((type == getType<Candidates>() && (visit(Candidates()), true)) || ...))
    decoder.refuse("not for this type");
}

template <typename Visit>
void dispatchInteger(Decoder &decoder, Type type, Visit visit) {
  dispatch<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(
      decoder, type, visit);
}

/// For operations that care about the width alone.
template <typename Visit>
void dispatchBits(Decoder &decoder, Type type, Visit visit) {
  dispatch<uint16_t, uint32_t, uint64_t>(
      decoder, {Type::Bits, uint8_t(type.getBits())}, visit);
}

template <typename Visit>
void dispatchFloat(Decoder &decoder, Type type, Visit visit) {
  dispatch<Half, BFloat, float, double>(decoder, type, visit);
}

/// How a slot holds one lane's T.
template <typename T>
using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T fromWord(Word<T> word) {
  if constexpr (std::is_integral_v<T>)
    return T(word);
  else if constexpr (sizeof(T) == 2)
    return std::bit_cast<T>(uint16_t(word));
  else
    return std::bit_cast<T>(word);
}

template <typename T>
Word<T> toWord(T value) {
  if constexpr (std::is_integral_v<T>)
    return Word<T>(value);
  else if constexpr (sizeof(T) == 2)
    return value.bits;
  else
    return std::bit_cast<Word<T>>(value);
}

/// Reads the lanes of a slot as T.
template <typename T>
class LaneReader {
public:
  LaneReader(Warp &warp, Slot slot) : words(warp.getLanes<Word<T>>(slot)) {}

  T operator[](unsigned lane) const {
    if constexpr (std::is_same_v<T, bool>)
      return *words >> lane & 1;
    else
      return fromWord<T>(words[lane]);
  }

private:
  const Word<T> *words;
};

namespace detail {

template <typename Method>
struct Signature;

template <typename Function, typename Result, typename... Arguments>
struct Signature<Result (Function::*)(Arguments...) const> {
  static void apply(const Function &function, Warp &warp, LaneMask lanes,
                    Slot result, LaneReader<Arguments>... sources) {
    if constexpr (std::is_same_v<Result, bool>) {
      LaneMask mask = 0;
      for (unsigned lane = 0; lane < warpSize; ++lane)
        mask |= LaneMask(function(sources[lane]...)) << lane;
      warp.setPredicate(result, lanes, mask);
    } else {
      PerLane<Word<Result>> words;
      for (unsigned lane = 0; lane < warpSize; ++lane)
        words[lane] = toWord(function(sources[lane]...));
      warp.setLanes(result, lanes, words);
    }
  }

  template <typename... Slots>
  static Action make(Function function, Slot result, Slots... sources) {
    return [=](Warp &warp, LaneMask lanes) {
      apply(function, warp, lanes, result, {warp, sources}...);
    };
  }

  static void emit(Decoder &decoder, Function function) {
    [&]<size_t... Index>(std::index_sequence<Index...>) {
      Slot sources[] = {decoder.bindSource(Index + 1, getType<Arguments>())...};
      decoder.emit(make(function, decoder.bindResult(0, getType<Result>()),
                        sources[Index]...));
    }(std::index_sequence_for<Arguments...>());
  }
};

template <typename Function>
using SignatureOf = Signature<decltype(&Function::operator())>;

} // namespace detail

template <typename Function, typename... Slots>
Action makeLanewise(Function function, Slot result, Slots... sources) {
  return detail::SignatureOf<Function>::make(function, result, sources...);
}

/// Binds the first operand to the result, and the next ones to the arguments.
template <typename Function>
void emitLanewise(Decoder &decoder, Function function) {
  detail::SignatureOf<Function>::emit(decoder, function);
}

/// Like makeLanewise, for a function of whole predicates.
template <typename Function, typename... Slots>
Action makeMaskwise(Function function, Slot result, Slots... sources) {
  return [=](Warp &warp, LaneMask lanes) {
    warp.setPredicate(result, lanes, function(warp.getPredicate(sources)...));
  };
}

} // namespace attn::sim

#endif // ATTN_SIM_INSTRUCTIONS_LANEWISE_H
