//===- Float8.h - The 8-bit floating-point format -------------------------===//

#ifndef ATTN_SIM_SUPPORT_FLOAT8_H
#define ATTN_SIM_SUPPORT_FLOAT8_H

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace attn::sim {

struct E4M3 {
  E4M3() = default;
  /// Rounds to nearest even, and saturates.
  explicit E4M3(float value) : bits(0x7F) {
    if (std::isnan(value))
      return;
    float size = std::min(std::abs(value), 448.0f);
    int exponent = std::ilogb(std::max(size, 0x1p-6f));
    // A fraction that rounds up to 16 carries into the exponent.
    bits = std::signbit(value) << 7 |
           ((exponent + 6) * 8 +
            int(std::nearbyint(std::ldexp(size, 3 - exponent))));
  }

  operator float() const {
    int exponent = bits >> 3 & 15, fraction = bits & 7;
    if (exponent == 15 && fraction == 7)
      return NAN;
    float size = float((exponent == 0 ? fraction : 8 + fraction)
                       << std::max(exponent, 1)) *
                 0x1p-10f;
    return bits & 0x80 ? -size : size;
  }

  uint8_t bits;
};

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_FLOAT8_H
