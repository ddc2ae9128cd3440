//===- CudaTest.cpp - GPUs, and the code that is loaded on them -----------===//

#include "CudaFixture.h"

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
  static const attn_rt_image image{1, addKernelPtx, nullptr, false};
  return {"attn_test_add", nullptr, &image, 1, 0, 0, 0, nullptr};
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

TEST_F(Cuda, ChoosesABuildForEachGpu) {
  static thread_local int chosen;
  Program program(std::ssize(gpus), ATTN_I32, {}, {}, nullptr);
  program.setBuilds(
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

TEST_F(Cuda, PrefersAnExactBuildOnlyAtItsLevel) {
  static thread_local bool isExact;
  attn_rt_body *usual = [](auto...) { isExact = false; };
  Program program(std::ssize(gpus), ATTN_I32, {}, {}, nullptr);
  program.setBuilds(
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

TEST_F(Cuda, RefusesBuildsThatDoNotFit) {
  Program program([](attn_rt_call *) {});
  program.setBuilds({{"cpu", ATTN_RT_CPU, 0, 0, nullptr},
                     {"sm_80", ATTN_RT_CUDA, 80, 1 << 20, nullptr},
                     {"sm_990", ATTN_RT_CUDA, 990, 0, nullptr}});
  Team team(1, gpus);
  EXPECT_THAT(attn_call(&program.function, team.getContext(0), nullptr, nullptr,
                        nullptr),
              failsWith(ATTN_UNAVAILABLE, "@main has no code for GPU 0"));
}

TEST_F(Cuda, LoadsThePtxIfTheCubinIsRefused) {
  static constexpr char cubin[256] = "\177ELF";
  attn_rt_image image{2, addKernelPtx, cubin, false};
  kernel.image = &image;
  Team team(1, gpus);
  EXPECT_EQ(increment(team), ATTN_OK) << attn_last_error();
}

TEST_F(Cuda, KnowsModulesByIdAndNotByAddress) {
  attn_rt_image image{3, addKernelPtx, nullptr, false};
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

} // namespace attn::test
