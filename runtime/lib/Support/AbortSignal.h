//===- AbortSignal.h - Telling ranks to give up -----------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_SUPPORT_ABORTSIGNAL_H
#define ATTN_RUNTIME_SUPPORT_ABORTSIGNAL_H

#include "Support/Error.h"

#include <mutex>
#include <optional>

namespace attn::runtime {

/// Shared by the ranks of a communicator that are in one process.
class AbortSignal {
public:
  void raise(const std::string &newReason) {
    std::lock_guard lock(mutex);
    if (!reason)
      reason = newReason;
  }

  bool isRaised() const {
    std::lock_guard lock(mutex);
    return reason.has_value();
  }

  std::optional<std::string> getReason() const {
    std::lock_guard lock(mutex);
    return reason;
  }

  void throwIfRaised() const {
    if (isRaised())
      throw Error(ATTN_ABORTED, "the communicator was aborted: ", *reason);
  }

private:
  mutable std::mutex mutex;
  std::optional<std::string> reason; ///< Never changes once it is set.
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_SUPPORT_ABORTSIGNAL_H
