//===- Mma.cpp - mma.sync of 16-bit elements ------------------------------===//
//
// D (16x8) = A (16x16) B (16x8) + C. With g = lane / 4 and q = lane % 4, and
// for i, j in {0, 1}:
//
//   register i + 2j of A holds (g + 8i, 2q + 8j) and its right neighbour,
//   register j of B holds (2q + 8j, g) and the element below it,
//   register 2i + j of C and D holds (g + 8i, 2q + j).
//
// Products are added in f32, in the order of k. A tensor core rounds
// differently, so the last bits may differ.
//
//===----------------------------------------------------------------------===//

#include "Instructions/Families.h"
#include "Instructions/Lanewise.h"

#include <algorithm>

namespace attn::sim {
namespace {

/// A row of B, C or D, with the even columns first, as the accumulator has
/// them.
using Row = float __attribute__((vector_size(8 * sizeof(float))));
using HalfRow = float __attribute__((vector_size(4 * sizeof(float))));

template <typename Element>
struct Mma {
  /// Returns the 64 elements of a register, lane by lane.
  static std::array<float, 64> widen(const Element *elements) {
    std::array<float, 64> values;
    for (unsigned i = 0; i < 64; ++i)
      values[i] = elements[i];
    return values;
  }

  /// Returns the rows of the 8x8 matrix that a register of B holds by columns.
  static std::array<Row, 8> readRows(const uint32_t *words) {
    std::array<Row, 8> rows;
    for (unsigned q = 0; q < 4; ++q) {
      Element pairs[2][8];
      for (unsigned place = 0; place < 8; ++place) {
        uint32_t word = words[4 * (place % 4 * 2 + place / 4) + q];
        pairs[0][place].bits = word;
        pairs[1][place].bits = word >> 16;
      }
      for (unsigned k = 0; k < 2; ++k)
        for (unsigned place = 0; place < 8; ++place)
          rows[2 * q + k][place] = pairs[k][place];
    }
    return rows;
  }

  void operator()(Warp &warp, LaneMask lanes) const {
    if (!warp.convergeFully(lanes))
      return;
    warp.getBlock().countTensorCoreOperations(1);
    std::array<Row, 8> right[] = {readRows(warp.getLanes<uint32_t>(b[0])),
                                  readRows(warp.getLanes<uint32_t>(b[1]))};

    Row sums[2][8];
    for (unsigned i = 0; i < 2; ++i) {
      const auto *even = warp.getLanes<HalfRow>(c[2 * i]),
                 *odd = warp.getLanes<HalfRow>(c[2 * i + 1]);
      Row rows[8];
      for (unsigned g = 0; g < 8; ++g)
        rows[g] =
            __builtin_shufflevector(even[g], odd[g], 0, 1, 2, 3, 4, 5, 6, 7);
      for (unsigned j = 0; j < 2; ++j) {
        std::array<float, 64> left =
            widen(warp.getLanes<Element>(a[i + 2 * j]));
        for (unsigned k = 0; k < 8; ++k)
          for (unsigned g = 0; g < 8; ++g)
            rows[g] += left[8 * g + k] * right[j][k];
      }
      std::ranges::copy(rows, sums[i]);
    }

    // Only now, because D may share registers with any operand.
    for (unsigned i = 0; i < 2; ++i) {
      auto *even = warp.getLanes<HalfRow>(d[2 * i]),
           *odd = warp.getLanes<HalfRow>(d[2 * i + 1]);
      for (unsigned g = 0; g < 8; ++g) {
        even[g] = __builtin_shufflevector(sums[i][g], sums[i][g], 0, 1, 2, 3);
        odd[g] = __builtin_shufflevector(sums[i][g], sums[i][g], 4, 5, 6, 7);
      }
    }
  }

  std::vector<Slot> a, b, c, d;
};

} // namespace

bool decodeMma(Decoder &decoder) {
  if (decoder.getName() != "mma" || decoder.has("tf32"))
    return false;
  decoder.requireTarget(80);
  decoder.require({"sync", "aligned", "m16n8k16", "row", "col", "f32", "f32"});
  Type element = decoder.takeType();
  if (decoder.takeType() != element)
    decoder.refuse("A and B differ in type");
  dispatch<Half, BFloat>(decoder, element, [&]<typename Element>(Element) {
    decoder.emit(Mma<Element>{decoder.bindSources(1, types::b32, 4),
                              decoder.bindSources(2, types::b32, 2),
                              decoder.bindSources(3, types::f32, 4),
                              decoder.bindResults(0, types::f32, 4)});
  });
  return true;
}

} // namespace attn::sim
