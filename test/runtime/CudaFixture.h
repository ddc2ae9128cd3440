//===- CudaFixture.h - What the GPU tests share -----------------*- C++ -*-===//

#ifndef ATTN_TEST_RUNTIME_CUDAFIXTURE_H
#define ATTN_TEST_RUNTIME_CUDAFIXTURE_H

#include "Plan.h"
#include "Support/SharedLibrary.h"

#include <cuda.h>

namespace attn::test {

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

} // namespace attn::test

#endif // ATTN_TEST_RUNTIME_CUDAFIXTURE_H
