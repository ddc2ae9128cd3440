//===- Words.h - Vectors of the words that a product multiplies -----------===//

#ifndef ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_WORDS_H
#define ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_WORDS_H

#include "Layout/Rounding.h"

#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

// Each instruction set needs its own copy of every function.
namespace attn::runtime::ATTN_LEVEL_NAMESPACE {

/// The bytes of a vector, and how many vectors of lines a product can work on
/// at once with the registers that there are.
#if defined(__AVX512F__)
inline constexpr int vectorBytes = 64, stripVectors = 4;
#elif defined(__AVX2__)
inline constexpr int vectorBytes = 32, stripVectors = 2;
#elif defined(__aarch64__)
inline constexpr int vectorBytes = 16, stripVectors = 4;
#else
inline constexpr int vectorBytes = 16, stripVectors = 2;
#endif

template <typename T, int Lanes>
using VectorOf [[gnu::vector_size(Lanes * sizeof(T))]] = T;

/// Calls `visit.operator()<I>()` for each I below `Count`.
template <int Count>
[[gnu::always_inline]] inline void unroll(auto visit) {
  [&]<int... I>(std::integer_sequence<int, I...>)
      __attribute__((always_inline)) {
        (visit.template operator()<I>(), ...);
      }(std::make_integer_sequence<int, Count>());
}

/// Reads `count` elements, or a whole vector of them. Other lanes are zero.
template <int Lanes, typename T>
[[gnu::always_inline]] inline auto load(const T *source,
                                        int64_t count = Lanes) {
  VectorOf<T, Lanes> vector;
  if (count >= Lanes) [[likely]] {
    std::memcpy(&vector, source, sizeof(vector));
    return vector;
  }
  VectorOf<T, Lanes> part = {};
  std::memcpy(&part, source, count * sizeof(T));
  return part;
}

/// The lanes of two vectors in turns, from `Start` on.
template <int Start, typename Vector>
[[gnu::always_inline]] inline Vector zip(Vector first, Vector second) {
  constexpr int lanes = sizeof(Vector) / sizeof(first[0]);
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(first, second,
                                   (Start + I / 2 + I % 2 * lanes)...);
  }(std::make_integer_sequence<int, lanes>());
}

/// Each round moves one bit of the row's number into that of the lane.
template <int Rounds = 1, typename Vector, int Lanes>
[[gnu::always_inline]] inline void transpose(Vector (&square)[Lanes]) {
  if constexpr (Rounds < Lanes) {
    Vector zipped[Lanes];
#pragma GCC unroll 8
    for (int row = 0; row < Lanes / 2; ++row) {
      zipped[2 * row] = zip<0>(square[row], square[row + Lanes / 2]);
      zipped[2 * row + 1] =
          zip<Lanes / 2>(square[row], square[row + Lanes / 2]);
    }
#pragma GCC unroll 16
    for (int row = 0; row < Lanes; ++row)
      square[row] = zipped[row];
    transpose<2 * Rounds>(square);
  }
}

/// Adds the halves, and so on.
template <typename Vector>
[[gnu::always_inline]] inline auto addLanes(Vector vector) {
  constexpr int half = sizeof(Vector) / sizeof(vector[0]) / 2;
  if constexpr (half == 1)
    return vector[0] + vector[1];
  else
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return addLanes(__builtin_shufflevector(vector, vector, I...) +
                      __builtin_shufflevector(vector, vector, (half + I)...));
    }(std::make_integer_sequence<int, half>());
}

/// A format has elements that are `Stored`, and words of `terms` elements,
/// which have the size of a `Sum`. This is one whose words are numbers.
template <typename Self, typename StoredType, typename SumType>
struct NumberFormat {
  using Stored = StoredType;
  using Sum = SumType;
  static constexpr int lanes = vectorBytes / sizeof(Sum), terms = 1;
  using Vector = VectorOf<Sum, lanes>;

  /// The words of `count` elements that are neighbours in depth.
  static Vector loadAlong(const Stored *source, int64_t count) {
    return Self::widen(load<lanes>(source, count));
  }

  /// One word of each of `count` lines that are neighbours. So many of its
  /// terms exist as `depth` says, and they are `stride` apart.
  static Vector loadAcross(const Stored *source, int64_t count, int64_t stride,
                           int64_t depth) {
    return loadAlong(source, count);
  }

  static Vector broadcast(const Sum *word) { return *word - Vector{}; }
  static Vector multiplyAdd(Vector first, Vector second, Vector sum) {
    return first * second + sum;
  }
};

template <typename T>
struct Wide : NumberFormat<Wide<T>, T, T> {
  static auto widen(auto elements) { return elements; }
  static T narrow(T sum) { return sum; }
};

struct BF16 : NumberFormat<BF16, uint16_t, float> {
  static Vector widen(VectorOf<uint16_t, lanes> bits) {
    using Words = VectorOf<uint32_t, lanes>;
    return Vector(__builtin_convertvector(bits, Words) << 16);
  }
  static uint16_t narrow(float sum) { return roundToBF16(sum); }
};

struct F16 : NumberFormat<F16, uint16_t, float> {
  static Vector widen(VectorOf<uint16_t, lanes> bits) {
#if defined(__F16C__) || defined(__aarch64__)
    return __builtin_convertvector((VectorOf<_Float16, lanes>)bits, Vector);
#else
    // The product corrects the exponent's bias, of subnormals too.
    using Words = VectorOf<uint32_t, lanes>;
    Words words = __builtin_convertvector(bits, Words),
          magnitude = words & 0x7FFF;
    return Vector(Words(Vector(magnitude << 13) * 0x1p112F) |
                  (Words(magnitude >= 0x7C00) & 0x7F800000) |
                  (words & 0x8000) << 16);
#endif
  }
  static uint16_t narrow(float sum) { return roundToF16(sum); }
};

#ifdef __AVX512BF16__
struct FastestBF16 : BF16 {
  static constexpr int terms = 2;

  static Vector loadAlong(const Stored *source, int64_t count) {
    return Vector(load<2 * lanes>(source, count));
  }
  static Vector loadAcross(const Stored *source, int64_t count, int64_t stride,
                           int64_t depth) {
    using Words = VectorOf<uint32_t, lanes>;
    Words words = __builtin_convertvector(load<lanes>(source, count), Words);
    if (depth > 1)
      words |= Words(BF16::loadAlong(source + stride, count));
    return Vector(words);
  }
  static Vector broadcast(const Sum *word) { return _mm512_set1_ps(*word); }
  static Vector multiplyAdd(Vector first, Vector second, Vector sum) {
    return _mm512_dpbf16_ps(sum, __m512bh(first), __m512bh(second));
  }
};
#else
using FastestBF16 = BF16;
#endif

} // namespace attn::runtime::ATTN_LEVEL_NAMESPACE

#endif // ATTN_RUNTIME_DEVICE_CPU_PRODUCTS_WORDS_H
