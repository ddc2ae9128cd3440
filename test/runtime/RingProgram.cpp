//===- RingProgram.cpp - A function whose ranks depend on each other ------===//

#include "RingProgram.h"

namespace attn::test {

static constexpr int64_t capacity = 64;

static void shift(attn_rt_call *call, int64_t rank, int64_t rankCount,
                  int64_t extent) {
  View source = bindWhole(call, 0, {extent}), received;
  View result = bindWhole(call, 1, {extent});
  const View *sources[] = {&source};
  attn_rt_transfer *transfer = attn_rt_transfer_start(
      call, "ring.mlir:1:2", 1, sources, (rank + 1) % rankCount,
      (rank + rankCount - 1) % rankCount, 0, extent);
  attn_rt_transfer_wait(call, transfer, 1, &received);
  attn_rt_copy(call, &received, &result);
  attn_rt_free(call, received.data);
}

RingProgram::RingProgram(int64_t rankCount)
    : fingerprints(rankCount),
      program(rankCount, ATTN_I64, {{ATTN_DYNAMIC}}, {{ATTN_DYNAMIC}},
              [=](auto *call, int64_t rank, const int64_t *extents) {
                shift(call, rank, rankCount, extents[0]);
              }),
      buffers(rankCount) {}

attn_status RingProgram::queue(Team &team, int64_t rank, int64_t extent,
                               const attn_function *function) {
  auto &[source, result] = buffers[rank];
  if (!source.data) {
    source.data = team.allocate(rank, 8 * capacity);
    result.data = team.allocate(rank, 8 * capacity);
    if (attn_status status =
            attn_memory_upload(team.getContext(rank), source.data,
                               Shape(capacity, rank).data(), 8 * capacity))
      return status;
  }
  attn_function own = function ? *function : program.function;
  own.fingerprint = fingerprints[rank];
  return attn_call(&own, team.getContext(rank), &extent, &source, &result);
}

attn_status RingProgram::call(Team &team, int64_t rank, int64_t extent,
                              const attn_function *function) {
  Shape words(extent);
  attn_status status = queue(team, rank, extent, function);
  if (status == ATTN_OK)
    status = attn_memory_download(team.getContext(rank), words.data(),
                                  buffers[rank][1].data, 8 * extent);
  if (status == ATTN_OK)
    EXPECT_THAT(words, testing::Each((rank + team.size() - 1) % team.size()));
  return status;
}

} // namespace attn::test
