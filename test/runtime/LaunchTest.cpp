//===- LaunchTest.cpp - Kernels, copies and the workspace -----------------===//
//
// These run on the CPU and on GPUs.
//
//===----------------------------------------------------------------------===//

#include "Harness.h"

namespace attn::test {
namespace {

class Launch : public testing::Test {
protected:
  static constexpr int64_t rows = 5, columns = 8;

  /// Runs `output += input + 7` and returns the workspace that it took.
  int64_t add(Array input, Array output, int64_t alignment,
              bool isBroadcast = false) {
    Program program(
        1, ATTN_I32, {shape}, {shape}, [&](attn_rt_call *call, auto...) {
          View views[] = {bindWhole(call, 0, shape), bindWhole(call, 1, shape)};
          attn_rt_operand operands[] = {
              {&views[0], ATTN_RT_READ, alignment},
              {&views[1], ATTN_RT_READ | ATTN_RT_WRITE, alignment}};
          int64_t scalars[] = {columns, 7, alignment};
          attn_rt_launch(call, "add.mlir:3:4", &kernel, rows, 2, operands, 3,
                         scalars);
        });
    auto inputAt = [&](const Shape &at) {
      return (isBroadcast ? 0 : 100 * at[0]) + at[1];
    };
    input.fill(inputAt);
    output.fill([](const Shape &at) { return 1000 * at[1]; });
    attn_buffer buffers[] = {input.upload(team, 0), output.upload(team, 0)};
    check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
    output.fill([&](auto &at) { return 1000 * at[1] + inputAt(at) + 7; });
    EXPECT_TRUE(output.matchesDevice());
    EXPECT_TRUE(input.matchesDevice());

    int64_t bytes = -1;
    check(attn_call_workspace(&program.function, context, nullptr, buffers,
                              buffers + 1, &bytes));
    EXPECT_EQ(ask<attn_statistics>(attn_context_statistics, context).peak_bytes,
              2 * rows * columns * 4 + bytes);
    return bytes;
  }

  Shape shape = {rows, columns};
  Array dense{shape, {columns, 1}, 4};
  attn_rt_kernel kernel = getAddKernel();
  Team team{1, getTestGpus()};
  attn_context *context = team.getContext(0);
};

/// Counts requests, and takes the memory from another context.
struct Allocator {
  attn_context_params getParams() {
    attn_context_params params = {};
    params.allocator_state = this;
    params.allocate = [](void *state, size_t bytes) -> void * {
      auto &self = *static_cast<Allocator *>(state);
      if (bytes > 1 << 20)
        return nullptr;
      self.requests.push_back(bytes);
      ++self.live;
      return static_cast<char *>(self.source.allocate(0, bytes)) + self.offset;
    };
    params.deallocate = [](void *state, void *) {
      --static_cast<Allocator *>(state)->live;
    };
    return params;
  }

  Team source{1, getTestGpus()};
  std::vector<size_t> requests;
  int live = 0, offset = 0;
};

} // namespace

TEST_F(Launch, PassesSuitableViewsAsTheyAre) {
  EXPECT_EQ(add(dense, dense, 16), 0);
  EXPECT_EQ(add({shape, {-12, 1}, 4}, {shape, {16, 1}, 4, 16}, 16), 0);
  EXPECT_EQ(add({shape, {1, rows}, 4}, {shape, {-17, 2}, 4, 4}, 0), 0);
}

TEST_F(Launch, RepacksUnsuitableViews) {
  int64_t bytes = rows * columns * 4;
  EXPECT_EQ(add({shape, {1, rows}, 4}, dense, 16), bytes);
  EXPECT_EQ(add(dense, {shape, {9, 1}, 4}, 16), bytes);
  EXPECT_EQ(add({shape, {columns, 1}, 4, 4}, dense, 16), bytes);
  EXPECT_EQ(add(dense, {shape, {columns, 1}, 4, 1}, 0), bytes);
}

TEST_F(Launch, PadsRepackedRows) {
  EXPECT_EQ(add({shape, {16, 1}, 4}, dense, 64), rows * 64);
}

TEST_F(Launch, RepacksABroadcastRowOnce) {
  EXPECT_EQ(add({shape, {0, 2}, 4}, dense, 16, /*isBroadcast=*/true),
            columns * 4);
}

TEST_F(Launch, RepacksWhatATensorMapCannotDescribe) {
  Shape sizes = {2, 3, 4, 8};
  Program program(1, ATTN_F16, {sizes}, {}, [&](attn_rt_call *call, auto...) {
    View view = bindWhole(call, 0, sizes);
    attn_rt_operand operand = {&view, ATTN_RT_READ, 16};
    attn_rt_tensor_map map = {0, 4, 8};
    attn_rt_kernel persistent = kernel;
    persistent.is_persistent = true;
    persistent.map_count = 1;
    persistent.maps = &map;
    attn_rt_launch(call, "", &persistent, 1, 1, &operand, 0, nullptr);
  });
  // The query touches no memory.
  alignas(16) char data = 0;
  auto measure = [&](const Shape &strides) {
    attn_buffer buffer{&data, strides.data()};
    int64_t bytes = -1;
    check(attn_call_workspace(&program.function, context, nullptr, &buffer,
                              nullptr, &bytes));
    return bytes;
  };
  constexpr int64_t limit = int64_t(1) << 39;
  int64_t withoutCopy = measure({96, 32, 8, 1});
  EXPECT_EQ(measure({0, 0, 8, 1}), withoutCopy);
  EXPECT_EQ(measure({limit - 8, 8, 24, 1}), withoutCopy);
  EXPECT_GT(measure({limit, 32, 8, 1}), withoutCopy);
  EXPECT_GT(measure({96, -32, 8, 1}), withoutCopy);
  EXPECT_GT(measure({96, 32, 0, 1}), withoutCopy);
}

TEST_F(Launch, GrantsMoreThan48KiBOfScratch) {
  kernel.scratch_bytes = 96 << 10;
  add(dense, dense, 0);
}

TEST_F(Launch, CopiesBetweenRandomLayouts) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Shape sizes(random.pick(0, ATTN_MAX_DIMS));
    for (int64_t &size : sizes)
      size = random.pick(seed % 10 != 0, sizes.size() > 3 ? 3 : 9);
    int64_t logBytes = random.pick(0, 3);
    Program program(1, attn_element_type(ATTN_I8 + logBytes), {sizes}, {sizes},
                    [&](attn_rt_call *call, auto...) {
                      View source = bindWhole(call, 0, sizes);
                      View destination = bindWhole(call, 1, sizes);
                      attn_rt_copy(call, &source, &destination);
                    });
    auto fill = [seed](Array &array) {
      Random values(seed);
      array.fill([&](auto &) { return values.pick(0, INT64_MAX - 1); });
    };
    Array source = Array::withRandomLayout(sizes, 1 << logBytes, random);
    Array destination = Array::withRandomLayout(sizes, 1 << logBytes, random);
    fill(source);
    attn_buffer buffers[] = {source.upload(team, 0),
                             destination.upload(team, 0)};
    check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
    fill(destination);
    ASSERT_TRUE(destination.matchesDevice()) << "seed " << seed;
  }
}

TEST(Workspace, ReusesFreedRanges) {
  std::vector<Address> addresses;
  Program program([&](attn_rt_call *call) {
    void *first = attn_rt_allocate(call, 1000);
    void *second = attn_rt_allocate(call, 1);
    attn_rt_free(call, first);
    attn_rt_free(call, attn_rt_allocate(call, 0));
    addresses = {toAddress(first), toAddress(second),
                 toAddress(attn_rt_allocate(call, 1025)),
                 toAddress(attn_rt_allocate(call, 1024))};
  });
  Team team(1, getTestGpus());
  check(attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                  nullptr));
  Address base = addresses[0];
  EXPECT_EQ(base % 256, 0U);
  EXPECT_THAT(addresses,
              testing::ElementsAre(base, base + 1024, base + 1280, base));
}

TEST(Workspace, IsAllocatedOnlyWhenItHasToGrow) {
  Allocator allocator;
  Team team(1, getTestGpus(), allocator.getParams());
  auto call = [&](int64_t bytes) {
    Program program([&](attn_rt_call *call) { attn_rt_allocate(call, bytes); });
    return attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                     nullptr);
  };
  for (int64_t bytes : {0, 4096, 4096, 100, 8192, 4096})
    check(call(bytes));
  EXPECT_THAT(allocator.requests, testing::ElementsAre(4096, 8192));
  EXPECT_EQ(allocator.live, 1);

  EXPECT_THAT(call(2 << 20), failsWith(ATTN_OUT_OF_MEMORY, "2097152 bytes"));
  EXPECT_THAT(call(INT64_MAX), failsWith(ATTN_INVALID_ARGUMENT, "limit"));
  allocator.offset = 64;
  EXPECT_THAT(call(4096), failsWith(ATTN_INVALID_ARGUMENT, "multiple of 256"));
  allocator.offset = 0;
  check(call(4096));
  team.close();
  EXPECT_EQ(allocator.live, 0);
}

} // namespace attn::test
