//===- Harness.h - Hand-written programs and their buffers ------*- C++ -*-===//

#ifndef ATTN_TEST_RUNTIME_HARNESS_H
#define ATTN_TEST_RUNTIME_HARNESS_H

#include "Team.h"

#include <gmock/gmock.h>
#include <optional>
#include <random>

namespace attn::test {

using namespace run;
using testing::AllOf;
using testing::HasSubstr;

using Shape = std::vector<int64_t>;
using Sets = std::vector<attn_index_set>;

/// The GPUs that the tests of calls run on, or none for the CPU. Each test
/// executable has its own definition.
std::vector<int> getTestGpus();

/// Checks a workspace's size. With NCCL, it also has a word for each rank, in
/// which they compare their calls.
inline void expectStaged(int64_t workspaceBytes, int64_t stagedBytes,
                         int64_t rankCount) {
  EXPECT_GE(workspaceBytes, stagedBytes);
  EXPECT_LE(workspaceBytes,
            stagedBytes + (getTestGpus().empty() ? 0 : 8 * rankCount));
}

/// Adds a scalar to a matrix of i32, a block for each row; see AddKernel.h.
attn_rt_kernel getAddKernel();

inline attn_index_set range(int64_t start, int64_t count) {
  return {start, 1, 1, count};
}

std::vector<int64_t> listPositions(const attn_index_set &set);

/// Visits the indices of `shape` in row-major order.
void forEachIndex(const Shape &shape,
                  const std::function<void(const Shape &)> &visit);

class Random {
public:
  explicit Random(unsigned seed) : engine(seed) {}

  /// Both bounds are included.
  int64_t pick(int64_t low, int64_t high) {
    return low + int64_t(engine() % (high - low + 1));
  }

  /// Returns any set below `extent`.
  attn_index_set pickSet(int64_t extent);

private:
  std::mt19937_64 engine;
};

/// A function `main` on a mesh of one axis. Only one may exist at a time.
class Program {
public:
  using Body =
      std::function<void(attn_rt_call *, int64_t rank, const int64_t *extents)>;

  /// All tensors have `type`, unless the results have their own.
  Program(int64_t rankCount, attn_element_type type,
          std::vector<Shape> arguments, const std::vector<Shape> &results,
          Body body, std::optional<attn_element_type> resultType = {});
  Program(const Program &) = delete;

  /// One rank, no tensors.
  explicit Program(const std::function<void(attn_rt_call *)> &body);

  void setBuilds(std::vector<attn_rt_target_build> newBuilds);

  attn_program program;
  attn_function function;

private:
  attn_rt_axis axis;
  const attn_function *functions = &function;
  std::vector<Shape> shapes;
  std::vector<attn_rt_tensor> tensors;
  std::vector<attn_rt_target_build> builds;
};

/// Binds a tensor that the rank holds all of.
View bindWhole(attn_rt_call *call, int64_t tensor, const Shape &shape);

/// A strided tensor in host memory and its twin on a rank's device. The bytes
/// that no element covers hold a pattern, so that stray writes show.
class Array {
public:
  /// `misalignment` is in bytes.
  Array(const Shape &shape, Shape strides, int64_t elementBytes,
        int64_t misalignment = 0);

  /// Dense, or permuted, padded and reversed at random.
  static Array withRandomLayout(const Shape &shape, int64_t elementBytes,
                                Random &random);

  void fill(const std::function<int64_t(const Shape &)> &valueAt);
  attn_buffer upload(Team &team, int64_t rank);

  /// Whether the device has exactly the bytes that the host has now.
  testing::AssertionResult matchesDevice() const;

private:
  Shape shape, strides;
  int64_t elementBytes, origin;
  std::vector<uint8_t> bytes;
  attn_context *context = nullptr;
  void *device = nullptr;
};

/// Matches a status and the thread's last error.
MATCHER_P2(failsWith, status, text, "") {
  *result_listener << "with the message: " << attn_last_error();
  return arg == status && testing::Value(attn_last_error(), HasSubstr(text));
}

/// Matches a function that throws.
inline auto throwsError(const std::string &text) {
  return testing::ThrowsMessage<Error>(HasSubstr(text));
}

} // namespace attn::test

#endif // ATTN_TEST_RUNTIME_HARNESS_H
