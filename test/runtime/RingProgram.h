//===- RingProgram.h - Ranks that pass data round ---------------*- C++ -*-===//

#ifndef ATTN_TEST_RUNTIME_RINGPROGRAM_H
#define ATTN_TEST_RUNTIME_RINGPROGRAM_H

#include "Harness.h"

#include <array>

namespace attn::test {

/// Each rank passes up to 64 words to the next, as many as the extent says.
class RingProgram {
public:
  explicit RingProgram(int64_t rankCount);

  /// Returns the status of queuing the call.
  attn_status queue(Team &team, int64_t rank, int64_t extent = 4,
                    const attn_function *function = nullptr);

  /// Returns that of the call and its work. A success has to be right.
  attn_status call(Team &team, int64_t rank, int64_t extent = 4,
                   const attn_function *function = nullptr);

  /// That of each rank's function.
  std::vector<int64_t> fingerprints;
  Program program;

private:
  std::vector<std::array<attn_buffer, 2>> buffers;
};

} // namespace attn::test

#endif // ATTN_TEST_RUNTIME_RINGPROGRAM_H
