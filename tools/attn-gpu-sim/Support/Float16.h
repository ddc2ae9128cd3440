//===- Float16.h - The 16-bit floating-point formats ------------*- C++ -*-===//

#ifndef ATTN_SIM_SUPPORT_FLOAT16_H
#define ATTN_SIM_SUPPORT_FLOAT16_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace attn::sim {

/// Narrows so that rounding the result again is as good as rounding once.
inline float roundToOdd(double value) {
  auto nearest = float(value);
  uint32_t bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || std::isnan(value))
    return nearest;
  return std::bit_cast<float>((bits - (std::abs(nearest) > std::abs(value))) |
                              1);
}

/// In both, conversions round to nearest even.
struct Half {
  Half() = default;
  explicit Half(float value) : bits(std::bit_cast<uint16_t>(_Float16(value))) {}
  explicit Half(double value) : Half(roundToOdd(value)) {}
  operator float() const { return std::bit_cast<_Float16>(bits); }

  uint16_t bits;
};

struct BFloat {
  BFloat() = default;
  explicit BFloat(float value) {
    uint32_t wide = std::bit_cast<uint32_t>(value);
    bits =
        std::isnan(value) ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  explicit BFloat(double value) : BFloat(roundToOdd(value)) {}
  operator float() const { return std::bit_cast<float>(uint32_t(bits) << 16); }

  uint16_t bits;
};

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_FLOAT16_H
