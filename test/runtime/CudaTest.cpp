//===- CudaTest.cpp - What is particular to GPUs --------------------------===//

#include "Driver/Observer.h"
#include "Plan.h"
#include "Ring.h"
#include "Support/SharedLibrary.h"

#include <cuda.h>
#include <future>
#include <map>
#include <nccl.h>

namespace attn::test {

static constexpr char addKernelPtx[] =
#include "AddKernel.ptx.inc"
    ;

std::vector<int> getTestGpus() {
  int count = 0;
  check(attn_gpu_count(&count));
  require(count > 0, "these tests need a GPU, or attn-gpu-sim");
  std::vector<int> gpus;
  for (int gpu = 0; gpu < count; ++gpu)
    gpus.push_back(gpu);
  return gpus;
}

attn_rt_kernel getAddKernel() {
  static const attn_rt_image image{1, addKernelPtx, nullptr};
  return {"attn_test_add", nullptr, &image, 1, 0};
}

namespace {
/// Uses the driver as an application would, behind the runtime's back.
class Cuda : public testing::Test {
protected:
  /// Returns a function that adds 1 to its result, a 1 x 1 matrix.
  Program makeIncrement() {
    return Program(1, ATTN_I32, {}, {{1, 1}}, [this](auto *call, auto...) {
      View view = bindWhole(call, 0, {1, 1});
      attn_rt_operand operands[] = {{&view, ATTN_RT_READ, 0},
                                    {&view, ATTN_RT_WRITE, 0}};
      int64_t scalars[] = {1, 1, 0};
      attn_rt_launch(call, "add.mlir:3:4", &kernel, blocks, 2, operands, 3,
                     scalars);
    });
  }

  /// Runs the kernel on a zero, and checks the result if the call succeeds.
  attn_status increment(Team &team) {
    Program program = makeIncrement();
    Array array({1, 1}, {1, 1}, 4);
    array.fill([](auto &) { return 0; });
    attn_buffer buffer = array.upload(team, 0);
    attn_status status = attn_call(&program.function, team.getContext(0),
                                   nullptr, nullptr, &buffer);
    array.fill([&](auto &) { return status == ATTN_OK; });
    EXPECT_TRUE(array.matchesDevice());
    return status;
  }

  CUcontext getCurrentContext() {
    CUcontext context = nullptr;
    EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_SUCCESS);
    return context;
  }

  /// Makes a GPU current on this thread for as long as the result lives.
  std::shared_ptr<void> enter(int gpu) {
    CUcontext context = nullptr;
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, gpu), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
    return {context, [this, gpu](CUcontext popped) {
              EXPECT_EQ(cuCtxPopCurrent(&popped), CUDA_SUCCESS);
              EXPECT_EQ(cuDevicePrimaryCtxRelease(gpu), CUDA_SUCCESS);
            }};
  }

  std::vector<int> gpus = getTestGpus();
  attn_rt_kernel kernel = getAddKernel();
  int64_t blocks = 1;

  SharedLibrary library{"libcuda.so.1"};
  ATTN_IMPORT(cuCtxGetCurrent);
  ATTN_IMPORT(cuCtxPopCurrent);
  ATTN_IMPORT(cuCtxPushCurrent);
  ATTN_IMPORT(cuDevicePrimaryCtxRelease);
  ATTN_IMPORT(cuDevicePrimaryCtxRetain);
  ATTN_IMPORT(cuMemcpyDtoHAsync);
  ATTN_IMPORT(cuStreamCreate);
  ATTN_IMPORT(cuStreamDestroy);
  ATTN_IMPORT(cuStreamSynchronize);
};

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

TEST_F(Cuda, DescribesEachGpu) {
  for (int gpu : gpus) {
    auto info = ask<attn_gpu_info>(attn_gpu_describe, gpu);
    EXPECT_STRNE(info.name, "");
    EXPECT_GT(info.memory_bytes, 1 << 30);
    EXPECT_GE(info.shared_bytes, 99 << 10);
  }
  int capability = 0;
  EXPECT_THAT(attn_gpu_capability(int(gpus.size()), &capability),
              failsWith(ATTN_INVALID_ARGUMENT, "there is no GPU"));
}

TEST_F(Cuda, ChoosesAVariantForEachGpu) {
  static thread_local int chosen;
  Program program(std::ssize(gpus), ATTN_I32, {}, {}, nullptr);
  program.setVariants(
      {{"sm_80", ATTN_RT_CUDA, 80, 160 << 10, [](auto...) { chosen = 80; }},
       {"sm_90", ATTN_RT_CUDA, 90, 200 << 10, [](auto...) { chosen = 90; }},
       {"sm_86", ATTN_RT_CUDA, 86, 99 << 10, [](auto...) { chosen = 86; }}});
  Team team(std::ssize(gpus), gpus);
  team.forEachRank([&](int64_t rank) {
    int capability = 0;
    check(attn_gpu_capability(gpus[rank], &capability));
    check(attn_call(&program.function, team.getContext(rank), nullptr, nullptr,
                    nullptr));
    // sm_120 has the level of sm_90 but not its shared memory.
    bool isSmall =
        ask<attn_gpu_info>(attn_gpu_describe, gpus[rank]).shared_bytes <
        160 << 10;
    EXPECT_EQ(chosen, isSmall ? 86 : std::min(capability, 90));
  });
}

TEST_F(Cuda, PrefersAnExactVariantOnlyAtItsLevel) {
  static thread_local bool isExact;
  attn_rt_body *usual = [](auto...) { isExact = false; };
  Program program(std::ssize(gpus), ATTN_I32, {}, {}, nullptr);
  program.setVariants(
      {{"sm_90", ATTN_RT_CUDA, 90, 0, usual},
       {"sm_90a", ATTN_RT_CUDA_EXACT, 90, 0, [](auto...) { isExact = true; }},
       {"sm_80", ATTN_RT_CUDA, 80, 0, usual}});
  Team team(std::ssize(gpus), gpus);
  team.forEachRank([&](int64_t rank) {
    int capability = 0;
    check(attn_gpu_capability(gpus[rank], &capability));
    check(attn_call(&program.function, team.getContext(rank), nullptr, nullptr,
                    nullptr));
    EXPECT_EQ(isExact, capability == 90);
  });
}

TEST_F(Cuda, RefusesVariantsThatDoNotFit) {
  Program program([](attn_rt_call *) {});
  program.setVariants({{"cpu", ATTN_RT_CPU, 0, 0, nullptr},
                       {"sm_80", ATTN_RT_CUDA, 80, 1 << 20, nullptr},
                       {"sm_990", ATTN_RT_CUDA, 990, 0, nullptr}});
  Team team(1, gpus);
  EXPECT_THAT(attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                        nullptr),
              failsWith(ATTN_UNAVAILABLE, "@main has no code for GPU 0"));
}

TEST_F(Cuda, LoadsThePtxIfTheCubinIsRefused) {
  static constexpr char cubin[256] = "\177ELF";
  attn_rt_image image{2, addKernelPtx, cubin};
  kernel.image = &image;
  Team team(1, gpus);
  EXPECT_EQ(increment(team), ATTN_OK) << attn_last_error();
}

TEST_F(Cuda, KnowsModulesByIdAndNotByAddress) {
  attn_rt_image image{3, addKernelPtx, nullptr};
  kernel.image = &image;
  Team team(1, gpus);
  check(increment(team));
  image.ptx = ".version 7.0\n.target sm_80\n.address_size 64\n";
  check(increment(team));
  image.id = 4;
  EXPECT_THAT(increment(team),
              failsWith(ATTN_DEVICE_ERROR, "cuModuleGetFunction failed"));
}

TEST_F(Cuda, RefusesAGridBeyondTheLimit) {
  blocks = (int64_t(1) << 32) + 1;
  Team team(1, gpus);
  EXPECT_THAT(increment(team),
              failsWith(ATTN_INVALID_ARGUMENT,
                        "add.mlir:3:4: attn_test_add needs 4294967297 blocks"));
}

TEST_F(Cuda, ReportsThatMemoryHasRunOut) {
  Team team(1, gpus);
  void *data = nullptr;
  EXPECT_THAT(attn_memory_allocate(team.getContext(0), size_t(1) << 46, &data),
              failsWith(ATTN_OUT_OF_MEMORY, "on GPU 0"));
  check(increment(team));
}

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

// Rank 1 joins the transfer only once rank 0 has seen its kernel finish.
TEST_F(Cuda, AKernelDoesNotWaitForATransferInFlight) {
  if (gpus.size() < 2)
    GTEST_SKIP() << "needs two GPUs";
  attn_context_params params = {};
  params.stream = CU_STREAM_LEGACY;
  Team team(2, gpus, params);
  std::promise<void> kernelIsDone;
  // A call runs the body twice: to measure it, and then on the device. The
  // first call lets NCCL connect the ranks.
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
        if (++passes[rank] == 4 && rank == 0) {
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
                                "Stream(WaitEvent|IsCapturing)|LaunchKernel|"
                                "Memcpy(DtoD|Peer)Async)(_v2)?"));
  });
  team.close();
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

// Only the abort of NCCL's communicator can end the wait for the stream.
TEST_F(Cuda, ALostRankReleasesACallerThatWaitsOnItsOwnStream) {
  if (gpus.size() < 2)
    GTEST_SKIP() << "needs two GPUs";
  attn_context_params params = {};
  params.stream = CU_STREAM_LEGACY;
  Team team(2, gpus, params);
  Ring ring(2);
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
  Program program(2, ATTN_I32, {{2}}, {{2}},
                  [&](attn_rt_call *call, int64_t rank, const int64_t *) {
                    View source, destination = bindWhole(call, 1, {2});
                    attn_rt_bind(call, 0, &whole[0].count, &halves[rank],
                                 &source);
                    auto *gather = attn_rt_exchange_create(
                        call, "", ATTN_RT_ALL_GATHER, &source, &destination);
                    for (int64_t member : {0, 1})
                      attn_rt_exchange_add_member(gather, member,
                                                  &halves[member], &whole[0]);
                    attn_rt_exchange_start(gather);
                    attn_rt_exchange_wait(gather);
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
