//===- CudaStreamTest.cpp - The caller's context and streams --------------===//

#include "CudaFixture.h"
#include "Driver/Observer.h"

#include <future>
#include <map>

namespace attn::test {

TEST_F(Cuda, LeavesTheCurrentContextAlone) {
  {
    Team team(1, gpus);
    check(increment(team));
    EXPECT_EQ(getCurrentContext(), nullptr);
  }
  std::shared_ptr<void> own = enter(gpus.back());
  {
    Team team(1, gpus);
    check(increment(team));
  }
  EXPECT_EQ(getCurrentContext(), own.get());
}

TEST_F(Cuda, QueuesWorkOnTheCallersStream) {
  std::shared_ptr<void> own = enter(0);
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  attn_context_params params = {};
  params.stream = stream;
  Team team(1, gpus, params);
  Program program = makeIncrement();
  int32_t value = 0;
  attn_buffer buffer{team.allocate(0, 4), nullptr};
  check(attn_memory_upload(team.getContext(0), buffer.data, &value, 4));
  check(attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                  &buffer));
  EXPECT_EQ(cuMemcpyDtoHAsync(&value, toAddress(buffer.data), 4, stream),
            CUDA_SUCCESS);
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_SUCCESS);
  EXPECT_EQ(value, 1);
  team.close();
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_SUCCESS);
}

TEST_F(Cuda, QueuesOneCallOnALentStream) {
  std::shared_ptr<void> own = enter(0);
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  Team team(1, gpus);
  Program program = makeIncrement();
  int32_t value = 0;
  attn_buffer buffer{team.allocate(0, 4), nullptr};
  check(attn_memory_upload(team.getContext(0), buffer.data, &value, 4));
  attn_call_options options{sizeof options, stream, nullptr, 0};
  check(attn_call_with(&program.function, team.getContext(0), nullptr, nullptr,
                       &buffer, &options));
  EXPECT_EQ(cuMemcpyDtoHAsync(&value, toAddress(buffer.data), 4, stream),
            CUDA_SUCCESS);
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_SUCCESS);
  EXPECT_EQ(value, 1);
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_SUCCESS);
  EXPECT_EQ(increment(team), ATTN_OK);
  team.close();
}

TEST_F(Cuda, AContextWaitsForLentStreamsBeforeItEnds) {
  std::shared_ptr<void> own = enter(0);
  CUstream stream = nullptr;
  ASSERT_EQ(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  Team owner(1, gpus), borrower(1, gpus);
  Program program = makeIncrement();
  int32_t value = 0;
  attn_buffer buffer{owner.allocate(0, 4), nullptr};
  check(attn_memory_upload(owner.getContext(0), buffer.data, &value, 4));
  attn_call_options options{sizeof options, stream, nullptr, 0};
  check(attn_call_with(&program.function, borrower.getContext(0), nullptr,
                       nullptr, &buffer, &options));
  borrower.close();
  check(attn_memory_download(owner.getContext(0), &value, buffer.data, 4));
  EXPECT_EQ(value, 1);
  EXPECT_EQ(cuStreamDestroy(stream), CUDA_SUCCESS);
}

TEST_F(Cuda, KnowsTheGpuOfMemory) {
  Team team(1, {gpus.back()});
  int gpu = -1;
  check(attn_gpu_of_memory(team.allocate(0, 4), &gpu));
  EXPECT_EQ(gpu, gpus.back());
}

// Rank 1 joins the transfer only once rank 0 has seen its kernel finish.
TEST_F(Cuda, AKernelDoesNotWaitForATransferInFlight) {
  if (gpus.size() < 2)
    GTEST_SKIP() << "needs two GPUs";
  attn_context_params params = {};
  params.stream = CU_STREAM_LEGACY;
  Team team(2, gpus, params);
  std::promise<void> kernelIsDone;
  // The first call runs the body twice: to measure it, and then on the device.
  // It also lets NCCL connect the ranks.
  int passes[2] = {};
  Program program(
      2, ATTN_I32, {{1, 1}}, {{1, 1}},
      [&](attn_rt_call *call, int64_t rank, const int64_t *) {
        View source = bindWhole(call, 0, {1, 1}), received;
        View counter = bindWhole(call, 1, {1, 1});
        const View *sources[] = {&source};
        attn_rt_transfer *transfer = attn_rt_transfer_start(
            call, "ring.mlir:1:2", 1, sources, 1 - rank, 1 - rank, 0, 1);
        attn_rt_operand operands[] = {{&source, ATTN_RT_READ, 0},
                                      {&counter, ATTN_RT_WRITE, 0}};
        int64_t scalars[] = {1, 1, 0};
        attn_rt_launch(call, "add.mlir:3:4", &kernel, 1, 2, operands, 3,
                       scalars);
        if (++passes[rank] == 3 && rank == 0) {
          std::shared_ptr<void> own = enter(gpus[0]);
          int32_t launches = 0;
          EXPECT_EQ(cuMemcpyDtoHAsync(&launches, toAddress(counter.data), 4,
                                      CU_STREAM_LEGACY),
                    CUDA_SUCCESS);
          EXPECT_EQ(cuStreamSynchronize(CU_STREAM_LEGACY), CUDA_SUCCESS);
          EXPECT_EQ(launches, 2);
          kernelIsDone.set_value();
        }
        attn_rt_transfer_wait(call, transfer, 1, &received);
        attn_rt_free(call, received.data);
      });
  team.forEachRank([&](int64_t rank) {
    Array source({1, 1}, {1, 1}, 4);
    source.fill([](auto &) { return 0; });
    Array counter = source;
    attn_buffer buffers[] = {source.upload(team, rank),
                             counter.upload(team, rank)};
    attn_context *context = team.getContext(rank);
    check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
    check(attn_context_synchronize(context));
    if (rank == 1)
      EXPECT_EQ(kernelIsDone.get_future().wait_for(std::chrono::seconds(20)),
                std::future_status::ready);
    check(attn_call(&program.function, context, nullptr, buffers, buffers + 1));
    check(attn_context_synchronize(context));
  });
  team.close();
}

TEST_F(Cuda, ARepeatedCallOnlyQueuesWork) {
  decltype(&attn_sim_observe_calls) observeCalls = nullptr;
  try {
    observeCalls = reinterpret_cast<decltype(observeCalls)>(
        library.lookup("attn_sim_observe_calls"));
  } catch (const Error &) {
    GTEST_SKIP() << "needs attn-gpu-sim";
  }
  // With strided views, an all-reduce has every kind of step.
  Team team(4, gpus);
  Plan plan = planMatrix(ATTN_RT_ALL_REDUCE, 4, 1, 8, {ATTN_F32, ATTN_F16});
  Program program = plan.makeProgram();
  team.forEachRank([&](int64_t rank) {
    Array source(plan.shape, {9, 1}, 4), result(plan.shape, {1, 4}, 2);
    attn_buffer buffers[] = {source.upload(team, rank),
                             result.upload(team, rank)};
    auto call = [&] {
      check(attn_call(&program.function, team.getContext(rank), nullptr,
                      buffers, buffers + 1));
    };
    call();

    constexpr int repeats = 40;
    static thread_local std::map<std::string, int> calls;
    calls.clear();
    observeCalls([](const char *function) { ++calls[function]; });
    for (int repeat = 0; repeat < repeats; ++repeat)
      call();
    observeCalls(nullptr);

    EXPECT_GE(calls["cuLaunchKernel"], repeats);
    // How many events are in use at once depends on how far ranks drift apart.
    EXPECT_LT(calls["cuEventCreate"], repeats);
    for (const auto &[function, count] : calls)
      EXPECT_THAT(function, testing::MatchesRegex(
                                "cu(Ctx(Push|Pop)Current|Event(Create|Record)|"
                                "Stream(WaitEvent|IsCapturing|WriteValue32)|"
                                "LaunchKernel|"
                                "Memcpy(DtoD|Peer)Async)(_v2)?"));
  });
  team.close();
}

} // namespace attn::test
