//===- Remote.h - Ranks in other processes ----------------------*- C++ -*-===//
//
// A message is a temporary file, which its receiver removes. So unlike within a
// process, a send does not wait for its receive.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SIM_NCCL_REMOTE_H
#define ATTN_SIM_NCCL_REMOTE_H

#include "Driver/Driver.h"

#include <optional>
#include <tuple>

namespace attn::sim {

struct Call;

/// One rank's side of a communicator that has a process for each rank.
class Remote {
public:
  Remote(std::string name, int rank, int size)
      : name(std::move(name)), rank(rank), size(size) {}

  /// Starts a meeting of all ranks, each of which brings a `word`.
  void beginMeeting(const std::string &word);
  /// Returns the words of all ranks, once they have come.
  std::optional<std::vector<std::string>> endMeeting();
  /// Whether another process has begun the first meeting.
  bool isAwaited() const;

  /// Returns a function that advances the call, and says whether it is done.
  std::function<bool()> start(Driver &driver, const Call &call);

  const std::string name;
  const int rank, size;
  unsigned meetings = 0;

private:
  /// Returns the file of the next message on a channel.
  std::string getNextPath(char channel, int from, int to);

  std::map<std::tuple<char, int, int>, uint64_t> counts;
  std::vector<std::string> words;
  std::map<int, std::string> awaitedPaths;
};

} // namespace attn::sim

#endif // ATTN_SIM_NCCL_REMOTE_H
