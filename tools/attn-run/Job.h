//===- Job.h - The processes that run a program together --------*- C++ -*-===//

#ifndef ATTN_RUN_JOB_H
#define ATTN_RUN_JOB_H

#include "Ending.h"
#include "Mpi/MpiChannel.h"

namespace attn::run {

/// With --mpi there is a process for each rank, and all make the same calls
/// here. Otherwise there is only this one, which has nobody to wait for.
class Job {
public:
  /// Loads and initialises MPI.
  void join(Seconds timeout);

  bool usesMpi() const { return ownRank.has_value(); }
  int64_t getProcess() const { return ownRank.value_or(0); }

  /// Refuses a mesh that has not one rank for each process.
  void checkRankCount(int64_t rankCount) const;

  /// Throws in all processes unless all give the same `value`.
  void requireSame(const std::string &value, const std::string &subject);

  /// Waits for all processes, and makes each value the largest that any has.
  void keepLargest(std::span<double> values, const char *subject);
  void awaitAll(const char *subject) { keepLargest({}, subject); }

  /// Runs `produce` in the process of `rank`. Returns its bytes in the first
  /// process, and nothing in the others.
  std::optional<std::string> fetch(int64_t rank,
                                   const std::function<std::string()> &produce);

  MpiChannel &getChannel() { return *channel; }

  /// Limits a call that waits for the other processes.
  std::optional<Deadline> limit(const char *subject) const;

  /// Returns once all processes have done their work.
  void finish();

  /// Reports this process's error, and tells the others.
  void fail(const std::string &message);

private:
  std::string nameProcess() const;
  void leave();

  Seconds timeout{0};
  std::optional<MpiChannel> channel;
  std::optional<TerminationListener> listener;
  std::optional<int64_t> ownRank; ///< Outlasts the channel.
};

} // namespace attn::run

#endif // ATTN_RUN_JOB_H
