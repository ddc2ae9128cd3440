//===- Chip.cpp - The limits of each simulated GPU ------------------------===//

#include "Support/Chip.h"

namespace attn::sim {

std::span<const Chip> getChips() {
  constexpr unsigned kib = 1024;
  static constexpr Chip chips[] = {
      {"sm_75", 75, 63, 64 * kib, 64 * kib, 1024, 16},
      {"sm_80", 80, 70, 163 * kib, 164 * kib, 2048, 32},
      {"sm_86", 86, 71, 99 * kib, 100 * kib, 1536, 16},
      {"sm_89", 89, 78, 99 * kib, 100 * kib, 1536, 24},
      {"sm_90", 90, 78, 227 * kib, 228 * kib, 2048, 32},
      {"sm_100", 100, 86, 227 * kib, 228 * kib, 2048, 32},
      {"sm_103", 103, 88, 227 * kib, 228 * kib, 2048, 32},
      {"sm_120", 120, 87, 99 * kib, 100 * kib, 1536, 24}};
  return chips;
}

const Chip *findChip(std::string_view name) {
  for (const Chip &chip : getChips())
    if (chip.name == name)
      return &chip;
  return nullptr;
}

} // namespace attn::sim
