//===- Profile.h - A profile as a table, JSON or a trace --------*- C++ -*-===//

#ifndef ATTN_SIM_TOOL_PROFILE_H
#define ATTN_SIM_TOOL_PROFILE_H

#include "Support/Activity.h"

#include <map>

namespace attn::sim {

class Profile {
public:
  explicit Profile(const std::vector<Activity> &activities);

  void printTable(std::ostream &out) const;
  void printJson(std::ostream &out) const;
  /// In Chrome's trace event format, which Perfetto opens.
  void printTrace(std::ostream &out) const;

private:
  /// In the order in which they start.
  std::map<unsigned, std::vector<Activity>> devices;
};

} // namespace attn::sim

#endif // ATTN_SIM_TOOL_PROFILE_H
