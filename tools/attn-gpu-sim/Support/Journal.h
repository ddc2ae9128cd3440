//===- Journal.h - Errors and statistics of a run ---------------*- C++ -*-===//
//
// The stand-ins append to one file as things happen, and the tool sums it up.
// The record thus covers every process of the command, also one that crashes or
// ignores a status.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_SUPPORT_JOURNAL_H
#define ATTN_SIM_SUPPORT_JOURNAL_H

#include "Support/Activity.h"

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>

namespace attn::sim {

struct SharedAccessCounts {
  /// By a warp, whatever the number of active lanes.
  uint64_t executions = 0;
  uint64_t conflicts = 0;

  void operator+=(const SharedAccessCounts &other) {
    executions += other.executions;
    conflicts += other.conflicts;
  }
};

struct KernelStatistics {
  uint64_t launches = 0;
  uint64_t tensorCoreOperations = 0;
  uint64_t globalSectors = 0;
  /// By PTX line and opcode.
  std::map<std::pair<unsigned, std::string>, SharedAccessCounts> sharedAccesses;

  void operator+=(const KernelStatistics &other);
};

void printError(const std::string &message);

class Journal {
public:
  explicit Journal(std::string path) : path(std::move(path)) {}

  /// Prints the message and makes the run fail.
  void addError(const std::string &message) const;
  void addLaunch(const std::string &kernel,
                 const KernelStatistics &statistics) const;
  void addActivity(const Activity &activity) const;

  struct Summary {
    bool hasErrors = false;
    std::map<std::string, KernelStatistics> kernels;
    std::vector<Activity> activities;

    void printJson(std::ostream &out) const;
  };
  Summary summarize() const;

private:
  void append(const std::string &record) const;

  std::string path;
};

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_JOURNAL_H
