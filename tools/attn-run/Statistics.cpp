//===- Statistics.cpp - The file that --stats writes ----------------------===//

#include "Statistics.h"

#include <algorithm>
#include <ostream>
#include <utility>

namespace attn::run {

static double getMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

static void writeRank(std::ostream &stream, const attn_statistics &rank) {
  stream << R"({"bytes_received": )" << rank.bytes_received
         << R"(, "peak_bytes": )" << rank.peak_bytes;
  if (rank.scores_computed != ATTN_NOT_COUNTED)
    stream << R"(, "scores_computed": )" << rank.scores_computed;
  stream << R"(, "bytes_copied": )" << rank.bytes_copied
         << R"(, "allocations": )" << rank.allocations
         << R"(, "modules_loaded": )" << rank.modules_loaded
         << R"(, "collectives": {)";
  const char *separator = "";
  for (auto [kind, calls] : {std::pair{"all_reduce", rank.all_reduce},
                             {"all_gather", rank.all_gather},
                             {"reduce_scatter", rank.reduce_scatter},
                             {"all_to_all", rank.all_to_all},
                             {"send_recv", rank.send_recv}})
    if (calls)
      stream << std::exchange(separator, ", ") << '"' << kind
             << "\": " << calls;
  stream << "}}";
}

void writeStatistics(std::ostream &stream, std::vector<double> seconds,
                     const std::vector<attn_statistics> &ranks) {
  stream << R"({"seconds": )" << getMedian(std::move(seconds))
         << ",\n \"ranks\": [";
  const char *separator = "\n  ";
  for (const attn_statistics &rank : ranks)
    writeRank(stream << std::exchange(separator, ",\n  "), rank);
  stream << "]}\n";
}

} // namespace attn::run
