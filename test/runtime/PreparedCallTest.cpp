//===- PreparedCallTest.cpp - How often a body runs -----------------------===//

#include "Harness.h"

namespace attn::test {

namespace {
class PreparedCall : public testing::Test {
protected:
  /// Asks for the workspace and makes the call, as a framework does. Returns
  /// how often the body ran.
  int countRuns(int64_t extent, int64_t stride = 1, int64_t offset = 0) {
    int before = runs;
    attn_buffer buffer{data + offset, &stride};
    check(attn_call_workspace(&program.function, context, &extent, &buffer,
                              &buffer, &bytes));
    check(attn_call(&program.function, context, &extent, &buffer, &buffer));
    return runs - before;
  }

  int runs = 0;
  int64_t bytes = 0;
  Program program{1,
                  ATTN_I32,
                  {{ATTN_DYNAMIC}},
                  {},
                  [&](attn_rt_call *call, int64_t, const int64_t *extents) {
                    ++runs;
                    bindWhole(call, 0, {extents[0]});
                    attn_rt_free(call, attn_rt_allocate(call, extents[0]));
                  }};
  Team team{1, getTestGpus()};
  attn_context *context = team.getContext(0);
  int32_t *data = static_cast<int32_t *>(team.allocate(0, 4096));
};
} // namespace

TEST_F(PreparedCall, RunsTheBodyOnceForARepeat) {
  EXPECT_EQ(countRuns(8), 2);
  EXPECT_EQ(countRuns(8), 1);
  EXPECT_EQ(countRuns(8, /*stride=*/1, /*offset=*/64), 1);
}

TEST_F(PreparedCall, MeasuresWhatMayDiffer) {
  countRuns(8);
  EXPECT_GT(countRuns(9), 1);
  EXPECT_EQ(bytes, 9);
  EXPECT_GT(countRuns(8, /*stride=*/2), 1);
  EXPECT_GT(countRuns(8, /*stride=*/1, /*offset=*/1), 1);
  EXPECT_EQ(countRuns(8), 1);
  EXPECT_EQ(bytes, 8);
  ++program.program.code_hash;
  EXPECT_GT(countRuns(8), 1);
}

TEST_F(PreparedCall, StillRefusesANullBuffer) {
  countRuns(8);
  int64_t extent = 8, stride = 1;
  attn_buffer none{nullptr, &stride};
  EXPECT_THAT(attn_call_workspace(&program.function, context, &extent, &none,
                                  &none, &bytes),
              failsWith(ATTN_INVALID_ARGUMENT, "its data is null"));
}

TEST_F(PreparedCall, OutlastsItsTable) {
  for (int64_t extent = 1; extent < 600; ++extent) {
    countRuns(extent);
    ASSERT_EQ(bytes, extent);
  }
}

} // namespace attn::test
