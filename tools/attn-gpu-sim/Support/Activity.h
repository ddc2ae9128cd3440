//===- Activity.h - One entry of a profile ----------------------*- C++ -*-===//

#ifndef ATTN_SIM_SUPPORT_ACTIVITY_H
#define ATTN_SIM_SUPPORT_ACTIVITY_H

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace attn::sim {

struct Message {
  bool isSent = false;
  int peer = 0;
  uint64_t bytes = 0;
  /// This only serves the model of time, and is not in the journal.
  bool crossesNodes = false;
};

/// What one multiprocessor does during a launch.
struct Share {
  uint64_t workItems = 0;
  double seconds = 0;
};

/// Something that occupies a stream. Counts are exact, and times modelled.
struct Activity {
  double getEnd() const { return start + seconds; }
  uint64_t countLinkBytes(bool isSent) const;

  /// One of kernel, cublas, memset, copy and nccl.
  std::string kind;
  std::string name;
  unsigned device = 0, stream = 0;

  uint64_t blocks = 0, workItems = 0;
  uint64_t tensorFlops = 0;
  /// Of PTX, by warp.
  uint64_t instructions = 0;
  /// What instructions other than copies move in shared memory.
  uint64_t sharedBytes = 0;
  /// As in the statistics: each access counts, whether a cache serves it or
  /// not.
  uint64_t sectors = 0;
  /// The footprint in device memory, in which each sector counts once.
  uint64_t bytesRead = 0, bytesWritten = 0;
  std::vector<Message> messages = {};

  double start = 0, seconds = 0;
  /// The list schedule of a kernel, for each multiprocessor.
  std::vector<Share> shares = {};
  /// Whether the kernel's blocks all start at once, and each fills its
  /// multiprocessor. This is not in the journal either.
  bool holdsMultiprocessors = false;
};

/// The form in the journal, which is one line.
std::ostream &operator<<(std::ostream &out, const Activity &activity);
std::istream &operator>>(std::istream &in, Activity &activity);

} // namespace attn::sim

#endif // ATTN_SIM_SUPPORT_ACTIVITY_H
