//===- Waiting.h - Waiting for other ranks, but not for ever ----*- C++ -*-===//

#ifndef ATTN_RUNTIME_SUPPORT_WAITING_H
#define ATTN_RUNTIME_SUPPORT_WAITING_H

#include "Support/Error.h"

#include <chrono>
#include <vector>

namespace attn::runtime {

using Seconds = std::chrono::duration<double>;

/// Reads a timeout, which `source` gave. 0 stands for none.
Seconds parseTimeout(const std::string &text, const char *source);
Seconds checkTimeout(double seconds, const char *source);

/// Returns that of the variable ATTN_TIMEOUT, or else five minutes.
Seconds getEnvironmentTimeout();

/// Returns "rank 2" or "ranks 2, 5", and cuts a long list short.
std::string nameRanks(std::vector<int64_t> ranks);

/// Times one wait. Its owner looks at it at least once a second, so a longer
/// gap means that the job was suspended, which is no peer's fault.
class WaitTimer {
public:
  explicit WaitTimer(Seconds timeout) : timeout(timeout) {}

  bool hasExpired();
  Error getError() const;
  void throwIfExpired();

  /// Returns how long to sleep before the next look.
  Seconds getSlice() const;

  /// Lets other threads run between two polls. It sleeps once the wait has
  /// lasted `spin`, and then for a small part of the time so far.
  void pause(Seconds spin = std::chrono::microseconds(100)) const;

private:
  using Clock = std::chrono::steady_clock;

  Seconds timeout, waited{0};
  Clock::time_point lastLook = Clock::now();
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_SUPPORT_WAITING_H
