//===- Chip.h - The limits of each simulated GPU ----------------*- C++ -*-===//

#ifndef ATTN_SIM_SUPPORT_CHIP_H
#define ATTN_SIM_SUPPORT_CHIP_H

#include <array>
#include <span>
#include <string_view>

namespace attn::sim {

constexpr unsigned warpSize = 32;
constexpr unsigned maxThreadsPerBlock = 1024;
constexpr unsigned maxWarpsPerBlock = maxThreadsPerBlock / warpSize;
constexpr unsigned warpsPerGroup = 4;
constexpr unsigned registersPerBlock = 65536;
constexpr unsigned barriersPerBlock = 16;
/// The unit in which global memory is accessed.
constexpr unsigned sectorBytes = 32;
/// What a block may use unless the function's attribute was raised.
constexpr unsigned defaultSharedLimit = 48 * 1024;

using Dim3 = std::array<unsigned, 3>;
constexpr Dim3 maxBlockExtents = {1024, 1024, 64};
constexpr Dim3 maxGridExtents = {0x7FFFFFFF, 65535, 65535};

struct Chip {
  std::string_view name;
  /// Ten times the compute capability.
  unsigned capability;
  /// Ten times the first PTX version that knows the chip.
  unsigned firstPtxVersion;
  unsigned sharedPerBlock;
  unsigned sharedPerMultiprocessor;
  unsigned threadsPerMultiprocessor;
  unsigned blocksPerMultiprocessor;
};

std::span<const Chip> getChips();

/// Returns null for an unknown name.
const Chip *findChip(std::string_view name);

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_CHIP_H
