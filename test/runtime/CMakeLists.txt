include(GoogleTest)

# What runs on the CPU and on GPUs alike. Each executable adds its device.
add_library(AttnRuntimeDeviceTests OBJECT
  CallTest.cpp ExchangeTest.cpp FaultTest.cpp Harness.cpp LaunchTest.cpp
  LeakTest.cpp Plan.cpp PreparedCallTest.cpp RingProgram.cpp SumTest.cpp TransferTest.cpp)
target_link_libraries(AttnRuntimeDeviceTests PUBLIC AttnRun GTest::gmock_main)
# GoogleTest's macros take long to optimise, and the tests' own time is small.
target_compile_options(AttnRuntimeDeviceTests PUBLIC -O0)

add_executable(attn-runtime-tests
  ApiTest.cpp CpuTest.cpp CustomCommunicatorTest.cpp IndexSetTest.cpp
  NpyMutationTest.cpp NpyTest.cpp ProductTest.cpp ToolTest.cpp TrafficTest.cpp)
target_link_libraries(attn-runtime-tests PRIVATE AttnRuntimeDeviceTests AttnRuntimeProducts)
add_dependencies(attn-runtime-tests attn-run)
target_compile_definitions(attn-runtime-tests PRIVATE
  ATTN_RUN="$<TARGET_FILE:attn-run>"
  RUNTIME_LIBRARY="$<TARGET_FILE:attn_runtime>")
gtest_discover_tests(attn-runtime-tests
  TEST_PREFIX runtime. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 120)

# Builds a library that the tests load from the path in the macro NAME_LIBRARY.
function(attn_add_test_library name source)
  set(target AttnRuntimeTest${name})
  add_library(${target} SHARED Inputs/${source})
  target_link_libraries(${target} PRIVATE attn_runtime)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} ${ARGN})
  add_dependencies(attn-runtime-tests ${target})
  string(TOUPPER ${name} macro)
  target_compile_definitions(attn-runtime-tests PRIVATE
    ${macro}_LIBRARY="$<TARGET_FILE:${target}>")
endfunction()

attn_add_test_library(Gather Gather.c COMPILE_DEFINITIONS RANKS=3)
attn_add_test_library(Wide Gather.c COMPILE_DEFINITIONS RANKS=300)
attn_add_test_library(Newer Newer.c LINK_OPTIONS LINKER:-z,lazy)
attn_add_test_library(Old_Cuda Old.c OUTPUT_NAME cuda SOVERSION 1)
attn_add_test_library(Old_Nccl Old.c OUTPUT_NAME nccl SOVERSION 2)

# Needs only the runtime library beside it, so it can be taken to a real GPU.
add_executable(attn-runtime-cuda-tests
  CudaStreamTest.cpp CudaTest.cpp NcclTest.cpp)
attn_embed_ptx(attn-runtime-cuda-tests AddKernel.cpp)
target_include_directories(attn-runtime-cuda-tests PRIVATE ${PROJECT_SOURCE_DIR}/tools/attn-gpu-sim)
target_link_libraries(attn-runtime-cuda-tests PRIVATE
  AttnCudaHeaders AttnRuntimeDeviceTests)

# Runs the GPU tests, and attn-run, on simulated GPUs.
function(attn_add_simulated_tests name)
  set(simulate $<TARGET_FILE:attn-gpu-sim> ${ARGN} --)
  add_test(NAME runtime.cuda.${name}
    COMMAND ${simulate} $<TARGET_FILE:attn-runtime-cuda-tests>)
  add_test(NAME runtime.attn-run.${name}
    COMMAND ${simulate} $<TARGET_FILE:attn-runtime-tests> --gtest_filter=Tool.*)
  set_tests_properties(runtime.cuda.${name} runtime.attn-run.${name}
    PROPERTIES TIMEOUT 120)
endfunction()

attn_add_simulated_tests(gpu-per-rank --arch=sm_86 --devices=7)
attn_add_simulated_tests(one-gpu --arch=sm_80 --devices=1)
attn_add_simulated_tests(shared-gpus --arch=sm_89 --devices=2)
attn_add_simulated_tests(mixed-models --arch=sm_80,sm_86,sm_90,sm_100 --devices=4)
