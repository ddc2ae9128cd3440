//===- Interruption.h - Ending a long call on request -----------*- C++ -*-===//

#ifndef ATTN_RUNTIME_SUPPORT_INTERRUPTION_H
#define ATTN_RUNTIME_SUPPORT_INTERRUPTION_H

#include "Support/Error.h"

namespace attn::runtime {

/// See `attn_set_interrupt_check`.
struct InterruptCheck {
  /// Runs the caller's code, so no lock may be held.
  void throwIfInterrupted() const {
    if (isInterrupted && isInterrupted(state))
      throw Error(ATTN_INTERRUPTED, "the call was interrupted");
  }

  int (*isInterrupted)(void *state) = nullptr;
  void *state = nullptr;
};

inline thread_local InterruptCheck interruptCheck;

} // namespace attn::runtime

#endif // ATTN_RUNTIME_SUPPORT_INTERRUPTION_H
