//===- Profile.cpp - A profile as a table, JSON or a trace ----------------===//
//
// No name of a kernel holds a character that JSON would escape.
//
//===----------------------------------------------------------------------===//

#include "Tool/Profile.h"

#include "Support/Fault.h"

#include <algorithm>
#include <iomanip>
#include <span>
#include <utility>

namespace attn::sim {

static constexpr double mebibyte = 1 << 20, microsecond = 1e-6;

Profile::Profile(const std::vector<Activity> &activities) {
  for (const Activity &activity : activities)
    devices[activity.device].push_back(activity);
  for (auto &[device, own] : devices)
    std::ranges::sort(own, {}, [](const Activity &activity) {
      return std::pair(activity.start, activity.stream);
    });
}

static double getSpan(const Activity &activity) {
  double span = 0;
  for (const Share &share : activity.shares)
    span = std::max(span, share.seconds);
  return span;
}

/// The share of the multiprocessors that have work while kernels run.
static std::optional<double>
getBusyShare(std::span<const Activity> activities) {
  double used = 0, offered = 0;
  for (const Activity &activity : activities) {
    offered += getSpan(activity) * double(activity.shares.size());
    for (const Share &share : activity.shares)
      used += share.seconds;
  }
  return offered > 0 ? std::optional(used / offered) : std::nullopt;
}

static Activity addUp(std::span<const Activity> activities) {
  Activity total{"total", concat("all ", activities.size())};
  for (const Activity &activity : activities) {
    total.blocks += activity.blocks;
    total.workItems += activity.workItems;
    total.tensorFlops += activity.tensorFlops;
    total.instructions += activity.instructions;
    total.sharedBytes += activity.sharedBytes;
    total.sectors += activity.sectors;
    total.bytesRead += activity.bytesRead;
    total.bytesWritten += activity.bytesWritten;
    total.messages.insert(total.messages.end(), activity.messages.begin(),
                          activity.messages.end());
    total.seconds = std::max(total.seconds, activity.getEnd());
  }
  return total;
}

using Row = std::vector<std::string>;

static Row makeRow(const Activity &activity, std::optional<double> busy) {
  auto format = [](double value, int digits) {
    return concat(std::fixed, std::setprecision(digits), value);
  };
  auto formatCount = [&](uint64_t count, double unit, int digits) {
    return count ? format(double(count) / unit, digits) : "";
  };
  return {activity.name,
          activity.kind == "total" ? "" : concat(activity.stream),
          formatCount(activity.workItems, 1, 0),
          formatCount(activity.tensorFlops, 1e9, 2),
          formatCount(activity.bytesRead, mebibyte, 2),
          formatCount(activity.bytesWritten, mebibyte, 2),
          formatCount(activity.countLinkBytes(/*isSent=*/true), mebibyte, 2),
          formatCount(activity.countLinkBytes(/*isSent=*/false), mebibyte, 2),
          format(activity.start / microsecond, 1),
          format(activity.seconds / microsecond, 1),
          busy ? format(100 * *busy, 0) + '%' : ""};
}

static void printRows(std::ostream &out, const std::vector<Row> &rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row &row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  for (const Row &row : rows) {
    std::string line = row[0] + std::string(widths[0] - row[0].size(), ' ');
    for (size_t column = 1; column < row.size(); ++column)
      line += concat(std::setw(int(widths[column]) + 2), row[column]);
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

void Profile::printTable(std::ostream &out) const {
  for (const auto &[device, activities] : devices) {
    std::vector<Row> rows = {{concat("Device ", device), "", "Work", "Tensor",
                              "MiB", "MiB", "MiB", "MiB", "Start", "Time",
                              "SMs"},
                             {"", "Stream", "items", "GFLOP", "read", "written",
                              "sent", "received", "us*", "us*", "busy*"}};
    for (const Activity &activity : activities)
      rows.push_back(makeRow(activity, getBusyShare({&activity, 1})));
    rows.push_back(makeRow(addUp(activities), getBusyShare(activities)));
    printRows(out, rows);
    out << '\n';
  }
  out << "* Modelled at the rates of an H100, and not measured.\n";
}

static void printCounts(std::ostream &out, const Activity &activity,
                        std::optional<double> busy) {
  for (auto [field, count] :
       {std::pair{"blocks", activity.blocks},
        {"work_items", activity.workItems},
        {"tensor_flops", activity.tensorFlops},
        {"instructions", activity.instructions},
        {"shared_bytes", activity.sharedBytes},
        {"global_sectors", activity.sectors},
        {"bytes_read", activity.bytesRead},
        {"bytes_written", activity.bytesWritten},
        {"bytes_sent", activity.countLinkBytes(/*isSent=*/true)},
        {"bytes_received", activity.countLinkBytes(/*isSent=*/false)}})
    out << '"' << field << "\": " << count << ", ";
  out << R"("modelled_seconds": )" << activity.seconds
      << R"(, "modelled_busy": )" << (busy ? concat(*busy) : "null");
}

static void printActivity(std::ostream &out, const Activity &activity) {
  out << R"({"kind": ")" << activity.kind << R"(", "name": ")" << activity.name
      << R"(", "stream": )" << activity.stream << ", ";
  printCounts(out, activity, getBusyShare({&activity, 1}));
  out << R"(, "modelled_start": )" << activity.start << R"(, "messages": [)";
  const char *separator = "";
  for (const Message &message : activity.messages)
    out << std::exchange(separator, ", ")
        << (message.isSent ? R"({"to": )" : R"({"from": )") << message.peer
        << R"(, "bytes": )" << message.bytes << '}';
  out << "]}";
}

void Profile::printJson(std::ostream &out) const {
  out << std::setprecision(12) << R"({"devices": [)";
  const char *deviceSeparator = "\n";
  for (const auto &[device, activities] : devices) {
    out << std::exchange(deviceSeparator, ",\n") << R"(  {"device": )" << device
        << R"(, "launches": )" << activities.size() << ", ";
    printCounts(out, addUp(activities), getBusyShare(activities));
    out << R"(, "activities": [)";
    const char *separator = "\n    ";
    for (const Activity &activity : activities)
      printActivity(out << std::exchange(separator, ",\n    "), activity);
    out << "]}";
  }
  out << "]}\n";
}

void Profile::printTrace(std::ostream &out) const {
  // Each device is a process. Its threads are the streams, and from here on the
  // multiprocessors.
  constexpr size_t firstMultiprocessor = 1 << 16;
  out << std::setprecision(12) << R"({"traceEvents": [)";
  const char *separator = "\n";
  for (const auto &[device, activities] : devices) {
    // It leaves the event open, for its arguments.
    auto begin = [&](char phase, const std::string &name, size_t track,
                     double start = 0, double seconds = 0) -> std::ostream & {
      return out << std::exchange(separator, ",\n") << R"({"ph": ")" << phase
                 << R"(", "name": ")" << name << R"(", "pid": )" << device + 1
                 << R"(, "tid": )" << track + 1 << R"(, "ts": )"
                 << start / microsecond << R"(, "dur": )"
                 << seconds / microsecond << R"(, "args": )";
    };
    std::map<size_t, std::string> tracks;
    for (const Activity &activity : activities) {
      tracks[activity.stream] = concat("Stream ", activity.stream);
      printActivity(begin('X', activity.name, activity.stream, activity.start,
                          activity.seconds),
                    activity);
      out << '}';
      double start = activity.getEnd() - getSpan(activity);
      for (size_t index = 0; index < activity.shares.size(); ++index) {
        auto [workItems, seconds] = activity.shares[index];
        if (!workItems)
          continue;
        tracks[firstMultiprocessor + index] = concat("SM ", index);
        begin('X', activity.name, firstMultiprocessor + index, start, seconds)
            << R"({"work_items": )" << workItems << "}}";
      }
    }
    begin('M', "process_name", 0)
        << R"({"name": "Device )" << device << R"(, modelled"}})";
    for (const auto &[track, name] : tracks)
      begin('M', "thread_name", track) << R"({"name": ")" << name << "\"}}";
  }
  out << "]}\n";
}

} // namespace attn::sim
