//===- MmaTf32.cpp - mma.sync of TF32 -------------------------------------===//
//
// D (16x8) = A (16x8) B (8x8) + C. With g = lane / 4 and q = lane % 4, and for
// i, j in {0, 1}:
//
//   register i + 2j of A holds (g + 8i, q + 4j),
//   register j of B holds (q + 4j, g),
//   register 2i + j of C and D holds (g + 8i, 2q + j).
//
// The lowest 13 bits of A and B are ignored. The manual leaves the rounding of
// the sum open. Tensor cores truncate, which a kernel that wants the accuracy
// of f32 must allow for, so this does too: it cuts each term off 24 bits below
// the leading bit of the largest, and rounds their sum towards zero.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace attn::sim {

static constexpr unsigned depth = 8, columns = 8;
using Row = std::array<double, columns>;

static double keepBits(double value, uint64_t mask) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & mask);
}

static double widenTf32(uint32_t word) {
  return std::bit_cast<float>(word & ~uint32_t(0) << 13);
}

/// Adds up each column. All steps are exact but those that truncate.
static Row addTruncating(const std::array<Row, depth + 1> &terms) {
  constexpr uint64_t exponentBits = uint64_t(0x7FF) << 52;
  constexpr uint64_t floatBits = ~uint64_t(0) << (52 - 23);
  // Beyond all finite terms that are not zero, so that the unit is finite.
  constexpr double least = 0x1p-300, most = 0x1p300;
  Row unit, inverse, sum = {};
  unit.fill(least);
  for (const Row &row : terms)
    for (unsigned n = 0; n < columns; ++n)
      unit[n] = std::max(unit[n], keepBits(row[n], exponentBits));
  for (unsigned n = 0; n < columns; ++n) {
    unit[n] = std::min(unit[n], most) * 0x1p-24;
    inverse[n] = 1 / unit[n];
  }
  for (const Row &row : terms)
    for (unsigned n = 0; n < columns; ++n)
      sum[n] += std::trunc(row[n] * inverse[n]);
  for (unsigned n = 0; n < columns; ++n)
    sum[n] = keepBits(sum[n] * unit[n], floatBits);
  return sum;
}

namespace {
struct MmaTf32 {
  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeFully(lanes))
      return;
    warp.getBlock().countTensorCoreOperations(1);
    std::array<Row, depth> right;
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned n = 0; n < columns; ++n)
        right[k][n] =
            widenTf32(warp.getLanes<uint32_t>(b[k / 4])[4 * n + k % 4]);

    std::array<Row, 16> sums;
    for (unsigned m = 0; m < sums.size(); ++m) {
      std::array<Row, depth + 1> terms;
      for (unsigned k = 0; k < depth; ++k) {
        double left = widenTf32(
            warp.getLanes<uint32_t>(a[m / 8 + k / 4 * 2])[m % 8 * 4 + k % 4]);
        for (unsigned n = 0; n < columns; ++n)
          terms[k][n] = left * right[k][n];
      }
      for (unsigned n = 0; n < columns; ++n)
        terms[depth][n] = locate(warp, c, m, n);
      sums[m] = addTruncating(terms);
    }

    // Only now, because D may share registers with any operand.
    for (unsigned m = 0; m < sums.size(); ++m)
      for (unsigned n = 0; n < columns; ++n)
        locate(warp, d, m, n) = float(sums[m][n]);
  }

  static float &locate(Warp &warp, const std::vector<Slot> &accumulator,
                       unsigned m, unsigned n) {
    return warp.getLanes<float>(
        accumulator[m / 8 * 2 + n % 2])[m % 8 * 4 + n / 2];
  }

  std::vector<Slot> a, b, c, d;
};
} // namespace

bool decodeMmaTf32(Decoder &decoder) {
  if (decoder.getName() != "mma" || !decoder.has("tf32"))
    return false;
  decoder.requireTarget(80);
  decoder.require({"sync", "aligned", "m16n8k8", "row", "col", "f32", "tf32",
                   "tf32", "f32"});
  decoder.emit(MmaTf32{decoder.bindSources(1, types::b32, 4),
                       decoder.bindSources(2, types::b32, 2),
                       decoder.bindSources(3, types::f32, 4),
                       decoder.bindResults(0, types::f32, 4)});
  return true;
}

} // namespace attn::sim
