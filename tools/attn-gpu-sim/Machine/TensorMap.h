//===- TensorMap.h - What a CUtensorMap holds -------------------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_TENSORMAP_H
#define ATTN_SIM_MACHINE_TENSORMAP_H

#include <algorithm>
#include <array>
#include <cstdint>

namespace attn::sim {

/// Dimension 0 is the contiguous one. Those beyond the rank have extent 1.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr unsigned alignment = 64;
  /// Tells a map from bytes that were never encoded.
  static constexpr uint64_t validSignature = 0x70616D726F736E74;

  using Corner = std::array<int64_t, maxRank>;

  uint64_t countBoxRows() const {
    uint64_t rows = 1;
    for (unsigned axis = 1; axis < rank; ++axis)
      rows *= boxExtents[axis];
    return rows;
  }

  /// Calls `visit(row, address, first, size)` for the rows of a box that reach
  /// into the tensor, which they do with `size` bytes from their `first` on.
  template <typename Visit>
  void forEachRow(const Corner &corner, Visit visit) const {
    int64_t begin = std::max<int64_t>(corner[0], 0),
            end = std::min<int64_t>(corner[0] + boxExtents[0], extents[0]);
    for (uint32_t row = 0; row < countBoxRows() && begin < end; ++row) {
      uint64_t start = address + begin * elementBytes;
      bool isInside = true;
      for (uint32_t axis = 1, rest = row; axis < rank;
           rest /= boxExtents[axis++]) {
        uint64_t index = corner[axis] + rest % boxExtents[axis] * steps[axis];
        isInside &= index < extents[axis];
        start += index * strides[axis];
      }
      if (isInside)
        visit(row, start, (begin - corner[0]) * elementBytes,
              (end - begin) * elementBytes);
    }
  }

  uint64_t signature;
  uint64_t address;
  std::array<uint64_t, maxRank> extents;
  /// In bytes.
  std::array<uint64_t, maxRank> strides;
  /// The elements that a box has, and the distance between them.
  std::array<uint16_t, maxRank> boxExtents;
  std::array<uint8_t, maxRank> steps;
  uint8_t rank;
  uint8_t elementBytes;
  /// The width of the swizzle, or 16 for none.
  uint8_t swizzleBytes;
  bool holdsFloats;
  bool fillsWithNaN;
};

/// Where the byte that would lie at a shared address lies in a swizzled tile.
constexpr uint32_t swizzle(uint32_t address, unsigned swizzleBytes) {
  return address ^ (address >> 3 & (swizzleBytes - 16));
}

} // namespace attn::sim

#endif // ATTN_SIM_MACHINE_TENSORMAP_H
