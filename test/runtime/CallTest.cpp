//===- CallTest.cpp - Lent workspaces, shared buffers, counters -----------===//

#include "Harness.h"

namespace attn::test {
namespace {

/// Runs functions from a 2 x 3 matrix of i32 to another.
class MatrixCall : public testing::Test {
protected:
  static constexpr int64_t kBytes = 24;

  Program makeProgram(bool hasTemporary) {
    return Program(1, ATTN_I32, {shape}, {shape},
                   [this, hasTemporary](attn_rt_call *call, auto...) {
                     View source = bindWhole(call, 0, shape);
                     View result = bindWhole(call, 1, shape);
                     if (hasTemporary) {
                       View aside = makeDenseView(
                           toAddress(attn_rt_allocate(call, kBytes)), shape, 4);
                       attn_rt_copy(call, &source, &aside);
                       source = aside;
                     }
                     attn_rt_copy(call, &source, &result);
                   });
  }

  static void fill(Array &array) {
    array.fill([](const Shape &index) { return 10 * index[0] + index[1]; });
  }

  attn_statistics getStatistics() {
    return ask<attn_statistics>(attn_context_statistics, context);
  }

  void SetUp() override {
    fill(source);
    buffers[0] = source.upload(team, 0);
    buffers[1] = result.upload(team, 0);
    fill(result);
  }

  Team team{1, getTestGpus()};
  attn_context *context = team.getContext(0);
  Shape shape = {2, 3};
  Array source{shape, {3, 1}, 4}, result = source;
  attn_buffer buffers[2] = {};
};

} // namespace

TEST_F(MatrixCall, CountsCopiesAndAllocatesOnlyOnce) {
  Program program = makeProgram(/*hasTemporary=*/true);
  for (int allocations : {1, 0}) {
    check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
    EXPECT_EQ(getStatistics().allocations, allocations);
    EXPECT_EQ(getStatistics().bytes_copied, 2 * kBytes);
    EXPECT_EQ(getStatistics().modules_loaded > 0,
              allocations && !getTestGpus().empty());
  }
}

TEST_F(MatrixCall, RefusesAProductThatIsTooDeepForBlas) {
  constexpr int64_t kDepth = (int64_t(1) << 32) + 10;
  Program program(1, ATTN_F32, {}, {}, [&](attn_rt_call *call, auto...) {
    View left = makeDenseView(256, {{1, kDepth}}, 4);
    View right = makeDenseView(256, {{kDepth, 1}}, 4);
    View product = makeDenseView(256, {{1, 1}}, 4);
    attn_rt_matmul matmul{&left, &right, &product, ATTN_F32, ATTN_F32, 0, 1, 0};
    attn_rt_multiply(call, "dot.mlir:1:2", &matmul);
  });
  EXPECT_THAT(attn_call(&program.function, context, nullptr, nullptr, nullptr),
              failsWith(ATTN_INVALID_ARGUMENT, "4294967306, beyond the limit"));
}

TEST_F(MatrixCall, UsesALentWorkspace) {
  Program program = makeProgram(/*hasTemporary=*/true);
  Array workspace(shape, {3, 1}, 4);
  attn_call_options options{sizeof options, nullptr,
                            workspace.upload(team, 0).data, kBytes};
  check(attn_call_with(&program.function, context, nullptr, buffers,
                       buffers + 1, &options));
  EXPECT_EQ(getStatistics().allocations, 0);
  fill(workspace);
  EXPECT_TRUE(workspace.matchesDevice());
  EXPECT_TRUE(result.matchesDevice());
}

TEST_F(MatrixCall, RefusesAWorkspaceThatIsShortOrMisaligned) {
  Program program = makeProgram(/*hasTemporary=*/true);
  auto callWith = [&](void *workspace, int64_t bytes) {
    attn_call_options options{sizeof options, nullptr, workspace, bytes};
    return attn_call_with(&program.function, context, nullptr, buffers,
                          buffers + 1, &options);
  };
  auto *memory = static_cast<char *>(team.allocate(0, 2 * kBytes));
  EXPECT_THAT(
      callWith(memory, kBytes - 1),
      failsWith(ATTN_INVALID_ARGUMENT, "23 bytes, but the call needs 24"));
  EXPECT_THAT(callWith(nullptr, kBytes),
              failsWith(ATTN_INVALID_ARGUMENT, "has 0 bytes"));
  EXPECT_THAT(callWith(memory + 4, kBytes),
              failsWith(ATTN_INVALID_ARGUMENT, "not a multiple of 256"));
}

TEST_F(MatrixCall, UpdatesASharedBufferInPlace) {
  Program program = makeProgram(/*hasTemporary=*/false);
  int64_t sharedArguments[] = {0};
  program.function.shared_arguments = sharedArguments;
  for (int64_t tensor : {0, 1})
    EXPECT_EQ(
        ask<attn_tensor_info>(attn_function_tensor, &program.function, tensor)
            .shared_argument,
        tensor - 1);

  check(attn_call(&program.function, context, nullptr, buffers, buffers));
  EXPECT_EQ(getStatistics().bytes_copied, 0);
  EXPECT_EQ(getStatistics().peak_bytes, kBytes);

  check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
  EXPECT_EQ(getStatistics().peak_bytes, 2 * kBytes);
  EXPECT_TRUE(result.matchesDevice());

  int64_t transposed[] = {1, 2};
  attn_buffer other{buffers[0].data, transposed};
  EXPECT_THAT(attn_call(&program.function, context, nullptr, buffers, &other),
              failsWith(ATTN_INVALID_ARGUMENT,
                        "result 0: it has the data of argument 0, but other"));
}

} // namespace attn::test
