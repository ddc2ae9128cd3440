//===- TensorMap.h - What a CUtensorMap holds -------------------*- C++ -*-===//

#ifndef ATTN_SIM_MACHINE_TENSORMAP_H
#define ATTN_SIM_MACHINE_TENSORMAP_H

#include <array>
#include <cstdint>

namespace attn::sim {

/// Dimension 0 is the contiguous one. Those beyond the rank have extent 1.
struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr unsigned alignment = 64;
  /// Tells a map from bytes that were never encoded.
  static constexpr uint64_t validSignature = 0x70616D726F736E74;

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
