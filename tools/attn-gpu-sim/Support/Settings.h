//===- Settings.h - Options of a simulated run ------------------*- C++ -*-===//
//
// The tool hands its options to the stand-ins through the environment.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_SUPPORT_SETTINGS_H
#define ATTN_SIM_SUPPORT_SETTINGS_H

#include "Support/Chip.h"

#include <optional>
#include <string>
#include <vector>

namespace attn::sim {

struct Settings {
  /// The model of each device.
  std::vector<const Chip *> devices;
  /// So few that a persistent kernel's blocks each take several tiles.
  unsigned multiprocessors = 4;
  unsigned seed = 0;
  /// How long a wait may see no activity before it counts as a deadlock.
  unsigned deadlockSeconds = 30;
  bool wantsStatistics = false;
  /// Whether work is counted and its time modelled, in place of being done.
  bool isProfiling = false;
  /// The only device whose work is counted, or -1 for all.
  int profiledDevice = -1;
  /// How many consecutive devices share a node, or 0 for all.
  unsigned devicesPerNode = 0;
  std::string journalPath;

  void exportToEnvironment() const;

  /// Returns nothing in a process that attn-gpu-sim did not start.
  static std::optional<Settings> importFromEnvironment();
};

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_SETTINGS_H
