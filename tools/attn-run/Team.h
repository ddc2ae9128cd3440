//===- Team.h - The ranks of a mesh in this process -------------*- C++ -*-===//

#ifndef ATTN_RUN_TEAM_H
#define ATTN_RUN_TEAM_H

#include "Ending.h"

#include <optional>

namespace attn::run {

/// The ranks that this process runs, and their memory: an `attn_team`, or one
/// rank of an MPI job.
class Team {
public:
  /// All contexts start from `params`.
  Team(int64_t rankCount, const std::vector<int> &gpus,
       attn_context_params params = {});
  /// This process's one rank, of the MPI job.
  explicit Team(attn_device_kind device);
  Team(const Team &) = delete;
  ~Team();

  /// Counts the ranks of all processes.
  int64_t size() const { return rankCount; }
  attn_context *getContext(int64_t rank) const {
    return members[rank - firstRank].context;
  }

  attn_communicator *getCommunicator(int64_t rank) const {
    return members[rank - firstRank].communicator;
  }

  /// Returns device memory that lasts as long as the team.
  void *allocate(int64_t rank, size_t bytes);

  /// Runs `step` for each rank of this process; see `attn_team_run`.
  void forEachRank(const std::function<void(int64_t rank)> &step);

  /// Does the destructor's work, but reports errors.
  void close();

private:
  struct Member {
    attn_communicator *communicator = nullptr;
    attn_context *context = nullptr;
    std::vector<void *> memory = {};
  };

  Team() = default;
  /// Releases everything, and returns the last failure.
  std::optional<Error> release();

  Member &getMember(int64_t rank) { return members[rank - firstRank]; }

  /// Null under MPI.
  attn_team *threads = nullptr;
  int64_t rankCount = 0, firstRank = 0;
  std::vector<Member> members;
  std::optional<TerminationListener> listener;
};

} // namespace attn::run

#endif // ATTN_RUN_TEAM_H
