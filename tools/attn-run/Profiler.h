//===- Profiler.h - Running under attn-gpu-sim --profile --------*- C++ -*-===//

#ifndef ATTN_RUN_PROFILER_H
#define ATTN_RUN_PROFILER_H

#include <optional>

namespace attn::run {

/// The simulator's switch for what a profile lists. While it profiles, device
/// memory starts as zeros and results mean nothing.
struct Profiler {
  /// Returns nothing unless the driver that is loaded makes a profile.
  static std::optional<Profiler> find();

  int (*start)();
  int (*stop)();
};

} // namespace attn::run

#endif // ATTN_RUN_PROFILER_H
