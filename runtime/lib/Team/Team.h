//===- Team.h - The ranks of a mesh as threads ------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_TEAM_TEAM_H
#define ATTN_RUNTIME_TEAM_TEAM_H

#include "Execution/Context.h"

#include <functional>

struct attn_team {};

namespace attn::runtime {

/// See `attn_team`.
class Team : public attn_team {
public:
  struct Member {
    /// -1 on the CPU.
    int gpu = -1;
    std::unique_ptr<Communicator> communicator;
    std::unique_ptr<Context> context;
  };
  using Step = std::function<void(int64_t rank)>;

  Team(int64_t rankCount, std::span<const int> gpus,
       attn_context_params params);

  std::span<const Member> getMembers() const { return members; }

  /// Runs `step` for all ranks at once. A failure stops the other ranks, and
  /// its cause is what is thrown.
  void run(const Step &step);

  /// Does the destructor's work on the ranks' threads, because NCCL may make
  /// each rank wait for the others.
  void close();

private:
  void connect(bool hasGpuForEach);
  /// Starts no rank unless all can start. `stop` is called after an interrupt.
  void runThreads(const Step &step, const std::function<void()> &stop = {});

  std::vector<Member> members;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_TEAM_TEAM_H
