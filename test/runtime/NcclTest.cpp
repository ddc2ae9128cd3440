//===- NcclTest.cpp - Joining, borrowing and aborting communicators -------===//

#include "CudaFixture.h"
#include "RingProgram.h"

#include <nccl.h>

namespace attn::test {

namespace {
struct Nccl {
  SharedLibrary library{"libnccl.so.2"};
  ATTN_IMPORT(ncclCommDestroy);
  ATTN_IMPORT(ncclCommInitRank);
  ATTN_IMPORT(ncclGetUniqueId);
};
} // namespace

static attn_context_params getParams(int gpu, attn_communicator *communicator) {
  attn_context_params params = {};
  params.struct_size = sizeof(params);
  params.device = ATTN_DEVICE_CUDA;
  params.gpu = gpu;
  params.communicator = communicator;
  return params;
}

TEST_F(Cuda, RefusesACommunicatorForAnotherDevice) {
  attn_nccl_id id;
  attn_communicator *nccl = nullptr, *inProcess[2];
  check(attn_nccl_unique_id(&id));
  check(attn_communicator_create_nccl(&id, 1, 0, 0, &nccl));
  check(attn_communicator_create_in_process(2, inProcess));

  attn_context *onGpu = nullptr, *refused = nullptr;
  attn_context_params params = getParams(0, inProcess[0]);
  check(attn_context_create(&params, &onGpu));
  params.device = ATTN_DEVICE_CPU;
  params.communicator = inProcess[1];
  EXPECT_THAT(attn_context_create(&params, &refused),
              failsWith(ATTN_INVALID_ARGUMENT, "cannot mix CPUs and GPUs"));
  params.communicator = nccl;
  EXPECT_THAT(attn_context_create(&params, &refused),
              failsWith(ATTN_INVALID_ARGUMENT, "is for GPU 0, not for a CPU"));

  check(attn_context_destroy(onGpu));
  for (attn_communicator *communicator : {nccl, inProcess[0], inProcess[1]})
    check(attn_communicator_destroy(communicator));
}

TEST_F(Cuda, ARankThatCannotJoinReleasesTheOthers) {
  attn_nccl_id id;
  check(attn_nccl_unique_id(&id));
  Team(2, {}).forEachRank([&](int64_t rank) {
    attn_communicator *communicator = nullptr;
    EXPECT_THAT(attn_communicator_create_nccl(&id, 2, rank, rank ? 99 : 0,
                                              &communicator),
                failsWith(rank ? ATTN_INVALID_ARGUMENT : ATTN_ABORTED,
                          "there is no GPU 99"));
  });
}

TEST_F(Cuda, JoiningTimesOut) {
  attn_nccl_id id;
  check(attn_nccl_unique_id(&id));
  double before = ask<attn_communicator_info>(attn_communicator_describe,
                                              Team(1, {}).getCommunicator(0))
                      .timeout_seconds;
  check(attn_communicator_set_timeout(nullptr, 0.2));
  attn_communicator *communicator = nullptr;
  EXPECT_THAT(attn_communicator_create_nccl(&id, 2, 0, 0, &communicator),
              failsWith(ATTN_COMMUNICATION_ERROR,
                        "waiting for all ranks to join: timed out"));
  check(attn_communicator_set_timeout(nullptr, before));
}

TEST_F(Cuda, RefusesASettingThatWouldDisableTimeouts) {
  attn_nccl_id id;
  check(attn_nccl_unique_id(&id));
  attn_communicator *communicator = nullptr;
  setenv("NCCL_COMM_BLOCKING", "1", /*replace=*/true);
  EXPECT_THAT(attn_communicator_create_nccl(&id, 1, 0, 0, &communicator),
              failsWith(ATTN_INVALID_ARGUMENT, "NCCL_COMM_BLOCKING=1"));
  unsetenv("NCCL_COMM_BLOCKING");
}

// Only the abort of NCCL's communicator can end the wait for the stream.
TEST_F(Cuda, ALostRankReleasesACallerThatWaitsOnItsOwnStream) {
  if (gpus.size() < 2)
    GTEST_SKIP() << "needs two GPUs";
  attn_context_params params = {};
  params.stream = CU_STREAM_LEGACY;
  Team team(2, gpus, params);
  RingProgram ring(2);
  team.forEachRank([&](int64_t rank) { check(ring.call(team, rank)); });
  check(attn_communicator_set_timeout(team.getCommunicator(0), 0.2));
  check(ring.queue(team, 0));
  std::shared_ptr<void> own = enter(gpus[0]);
  EXPECT_EQ(cuStreamSynchronize(CU_STREAM_LEGACY), CUDA_SUCCESS);
  EXPECT_THAT(attn_context_synchronize(team.getContext(0)),
              failsWith(ATTN_ABORTED, "ring.mlir:1:2: send_recv: timed out"));
  team.close();
}

TEST_F(Cuda, BorrowsTheCallersNcclCommunicator) {
  if (gpus.size() < 2)
    GTEST_SKIP() << "needs two GPUs";
  Sets halves = {range(0, 1), range(1, 1)}, whole = {range(0, 2)};
  Program program(
      2, ATTN_I32, {{2}}, {{2}},
      [&](attn_rt_call *call, int64_t rank, const int64_t *) {
        View source, destination = bindWhole(call, 1, {2});
        attn_rt_bind(call, 0, &whole[0].count, &halves[rank], nullptr, &source);
        auto *gather = attn_rt_exchange_create(call, "", ATTN_RT_ALL_GATHER,
                                               &source, &destination);
        for (int64_t member : {0, 1})
          attn_rt_exchange_add_member(gather, member, &halves[member],
                                      &whole[0], nullptr);
        attn_rt_exchange_start(gather, 0);
        attn_rt_exchange_wait(call, 1, &gather);
      });
  Nccl nccl;
  ncclUniqueId id;
  ASSERT_EQ(nccl.ncclGetUniqueId(&id), ncclSuccess);
  Team(2, {}).forEachRank([&](int64_t rank) {
    std::shared_ptr<void> own = enter(gpus[rank]);
    ncclComm_t handle = nullptr;
    ASSERT_EQ(nccl.ncclCommInitRank(&handle, 2, id, int(rank)), ncclSuccess);
    attn_communicator *communicator = nullptr;
    check(attn_communicator_wrap_nccl(handle, &communicator));
    attn_context_params params = getParams(gpus[rank], communicator);
    attn_context *context = nullptr;
    check(attn_context_create(&params, &context));

    int32_t values[] = {int32_t(10 + rank), 0, 0};
    void *data = nullptr;
    check(attn_memory_allocate(context, sizeof(values), &data));
    check(attn_memory_upload(context, data, values, sizeof(values)));
    attn_buffer source{data, nullptr};
    attn_buffer result{static_cast<int32_t *>(data) + 1, nullptr};
    check(attn_call(&program.function, context, nullptr, &source, &result));
    check(attn_memory_download(context, values, data, sizeof(values)));
    EXPECT_THAT(values, testing::ElementsAre(10 + rank, 10, 11));

    check(attn_memory_free(context, data));
    check(attn_context_destroy(context));
    check(attn_communicator_destroy(communicator));
    EXPECT_EQ(nccl.ncclCommDestroy(handle), ncclSuccess);
  });
}

} // namespace attn::test
