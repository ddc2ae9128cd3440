//===- Matrix.h - An 8x8 matrix of 16-bit elements --------------*- C++ -*-===//

#ifndef ATTN_SIM_INSTRUCTIONS_MATRIX_H
#define ATTN_SIM_INSTRUCTIONS_MATRIX_H

#include <array>
#include <bit>
#include <cstdint>

namespace attn::sim {

constexpr unsigned matrixSide = 8;
using Matrix = std::array<std::array<uint16_t, matrixSide>, matrixSide>;

inline Matrix transpose(const Matrix &matrix) {
  // Three rounds of interleaving rotate an element's six index bits by three.
  constexpr unsigned half = matrixSide * matrixSide / 2;
  auto elements = std::bit_cast<std::array<uint16_t, 2 * half>>(matrix);
  for (unsigned round = 0; round < 3; ++round) {
    std::array<uint32_t, half> pairs;
    for (unsigned i = 0; i < half; ++i)
      pairs[i] = elements[i] | uint32_t(elements[half + i]) << 16;
    elements = std::bit_cast<decltype(elements)>(pairs);
  }
  return std::bit_cast<Matrix>(elements);
}

} // namespace attn::sim

#endif // ATTN_SIM_INSTRUCTIONS_MATRIX_H
