//===- Journal.cpp - Errors and statistics of a run -----------------------===//

#include "Support/Journal.h"

#include "Support/Fault.h"

#include <cstdio>
#include <fcntl.h>
#include <fstream>
#include <unistd.h>
#include <utility>

namespace attn::sim {

void KernelStatistics::operator+=(const KernelStatistics &other) {
  launches += other.launches;
  tensorCoreOperations += other.tensorCoreOperations;
  globalSectors += other.globalSectors;
  for (const auto &[site, counts] : other.sharedAccesses)
    sharedAccesses[site] += counts;
}

void printError(const std::string &message) {
  std::fprintf(stderr, "attn-gpu-sim: error: %s\n", message.c_str());
}

void Journal::append(const std::string &record) const {
  // One write keeps the records of several processes apart.
  int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0 ||
      write(file, record.data(), record.size()) != std::ssize(record)) {
    printError("cannot write to " + path);
    _exit(1);
  }
  close(file);
}

void Journal::addError(const std::string &message) const {
  printError(message);
  append("error\n");
}

void Journal::addLaunch(const std::string &kernel,
                        const KernelStatistics &statistics) const {
  std::string record =
      concat("launch ", kernel, ' ', statistics.tensorCoreOperations, ' ',
             statistics.globalSectors);
  for (const auto &[site, counts] : statistics.sharedAccesses)
    record += concat(' ', site.first, ' ', site.second, ' ', counts.executions,
                     ' ', counts.conflicts);
  append(record + '\n');
}

void Journal::addActivity(const Activity &activity) const {
  append(concat("activity ", activity, '\n'));
}

Journal::Summary Journal::summarize() const {
  Summary summary;
  std::ifstream file(path);
  for (std::string record; std::getline(file, record);) {
    std::istringstream fields(record);
    std::string kind, kernel, opcode;
    fields >> kind;
    if (kind == "error") {
      summary.hasErrors = true;
      continue;
    }
    if (kind == "activity") {
      fields >> summary.activities.emplace_back();
      continue;
    }
    KernelStatistics launch;
    launch.launches = 1;
    fields >> kernel >> launch.tensorCoreOperations >> launch.globalSectors;
    SharedAccessCounts counts;
    for (unsigned line;
         fields >> line >> opcode >> counts.executions >> counts.conflicts;)
      launch.sharedAccesses[{line, opcode}] = counts;
    summary.kernels[kernel] += launch;
  }
  return summary;
}

// No PTX name or opcode holds a character that JSON would escape.
void Journal::Summary::printJson(std::ostream &out) const {
  out << R"({"kernels": {)";
  const char *kernelSeparator = "\n";
  for (const auto &[name, kernel] : kernels) {
    uint64_t conflicts = 0;
    for (const auto &[site, counts] : kernel.sharedAccesses)
      conflicts += counts.conflicts;
    out << std::exchange(kernelSeparator, ",\n") << "  \"" << name << "\": {"
        << "\n    \"launches\": " << kernel.launches
        << ",\n    \"tensor_core_operations\": " << kernel.tensorCoreOperations
        << ",\n    \"global_sectors\": " << kernel.globalSectors
        << ",\n    \"bank_conflicts\": " << conflicts
        << ",\n    \"shared_accesses\": [";
    const char *separator = "\n";
    for (const auto &[site, counts] : kernel.sharedAccesses)
      out << std::exchange(separator, ",\n") << R"(      {"line": )"
          << site.first << R"(, "opcode": ")" << site.second
          << R"(", "executions": )" << counts.executions << R"(, "conflicts": )"
          << counts.conflicts << '}';
    out << "]}";
  }
  out << "}}\n";
}

} // namespace attn::sim
