//===- Settings.cpp - Options of a simulated run --------------------------===//

#include "Support/Settings.h"

#include <cstdlib>
#include <sstream>

namespace attn::sim {

static constexpr const char *variable = "ATTN_GPU_SIM";

void Settings::exportToEnvironment() const {
  std::ostringstream text;
  text << multiprocessors << ' ' << seed << ' ' << deadlockSeconds << ' '
       << wantsStatistics << ' ' << isProfiling << ' ' << profiledDevice << ' '
       << devicesPerNode << ' ' << journalPath;
  for (const Chip *chip : devices)
    text << ' ' << chip->name;
  setenv(variable, text.str().c_str(), /*replace=*/1);
}

std::optional<Settings> Settings::importFromEnvironment() {
  const char *value = std::getenv(variable);
  if (!value)
    return std::nullopt;
  std::istringstream text(value);
  Settings settings;
  text >> settings.multiprocessors >> settings.seed >>
      settings.deadlockSeconds >> settings.wantsStatistics >>
      settings.isProfiling >> settings.profiledDevice >>
      settings.devicesPerNode >> settings.journalPath;
  for (std::string name; text >> name;) {
    const Chip *chip = findChip(name);
    if (!chip)
      return std::nullopt;
    settings.devices.push_back(chip);
  }
  return settings;
}

} // namespace attn::sim
