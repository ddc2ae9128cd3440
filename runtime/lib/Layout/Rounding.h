//===- Rounding.h - Between f32 and the 16-bit formats ----------*- C++ -*-===//
//
// Both round to nearest even. The CPU and the GPU share this code, which a
// host compiler vectorises where its own conversions would be library calls.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_RUNTIME_LAYOUT_ROUNDING_H
#define ATTN_RUNTIME_LAYOUT_ROUNDING_H

#include <stdint.h>

namespace attn::runtime {

/// A NaN in both formats.
inline constexpr uint16_t narrowNan = 0x7FFF;

inline uint32_t getBits(float value) {
  return __builtin_bit_cast(uint32_t, value);
}

inline uint32_t shiftToNearestEven(uint32_t bits, int shift) {
  return (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

inline uint16_t roundToBF16(float value) {
  // Without a branch, so that neighbours are rounded in one vector.
  uint32_t rounded = shiftToNearestEven(getBits(value), 16),
           isNan = -uint32_t(__builtin_isnan(value));
  return (rounded & ~isNan) | (narrowNan & isNan);
}

inline float widenBF16(uint16_t bits) {
  return __builtin_bit_cast(float, uint32_t(bits) << 16);
}

inline uint16_t roundToF16(float value) {
  constexpr uint32_t infinity = 0x7C00, biasDifference = (127 - 15) << 23;
  float magnitude = __builtin_fabsf(value);
  // The floats above 0.5 are as far apart as the subnormals of f16.
  uint32_t subnormal = getBits(magnitude + 0.5F) - getBits(0.5F);
  uint32_t normal = shiftToNearestEven(getBits(magnitude) - biasDifference, 13);
  uint32_t bits = magnitude < 0x1p-14F ? subnormal
                  : normal < infinity  ? normal
                                       : infinity;
  return __builtin_isnan(value) ? narrowNan
                                : (getBits(value) >> 16 & 0x8000) | bits;
}

} // namespace attn::runtime

#endif // ATTN_RUNTIME_LAYOUT_ROUNDING_H
