//===- Ending.h - Ending a process that cannot end itself -------*- C++ -*-===//

#ifndef ATTN_RUN_ENDING_H
#define ATTN_RUN_ENDING_H

#include "Support.h"
#include "Support/Waiting.h"

#include <functional>
#include <list>
#include <thread>

namespace attn::run {

/// Prints the one line of an error.
void reportError(std::string message);

/// Ends the process with status 1 unless it is destroyed in time. It guards the
/// calls of MPI and NCCL that wait for other ranks and have no timeout.
class Deadline {
public:
  /// Without a `subject` nothing is reported.
  Deadline(Seconds timeout, std::string subject);

private:
  std::jthread thread;
};

/// A launcher answers the death of a rank by sending SIGTERM to the others.
/// While a listener lives, that first calls it, so that a wait can fail and say
/// what it was for. The process still ends, a moment later.
class TerminationListener {
public:
  explicit TerminationListener(std::function<void()> listener);
  TerminationListener(const TerminationListener &) = delete;
  ~TerminationListener();

  static bool hasSignal();

private:
  std::list<std::function<void()>>::iterator entry;
};

} // namespace attn::run

#endif // ATTN_RUN_ENDING_H
