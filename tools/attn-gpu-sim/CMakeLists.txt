include(CheckCXXSourceRuns)
find_package(Threads REQUIRED)

include_directories(${CMAKE_CURRENT_SOURCE_DIR})
link_libraries(AttnCudaHeaders Threads::Threads)

# The interpreter is of no use unoptimised. It reads registers as any type, and
# its integers wrap.
add_compile_options(-O3 -fno-strict-aliasing -fwrapv -fno-math-errno
  -fno-semantic-interposition)

# A named level rather than -march=native, which a compiler cache would carry to
# another machine.
check_cxx_source_runs([[
  int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }
]] ATTN_HOST_HAS_AVX2)
if(ATTN_HOST_HAS_AVX2)
  add_compile_options(-march=x86-64-v3)
endif()

add_library(AttnSimSupport STATIC
  Support/Activity.cpp
  Support/Chip.cpp
  Support/Journal.cpp
  Support/Settings.cpp)

add_library(AttnSimCuda SHARED
  Driver/Capture.cpp
  Driver/Devices.cpp
  Driver/Driver.cpp
  Driver/Errors.cpp
  Driver/Graphs.cpp
  Driver/Memory.cpp
  Driver/Modules.cpp
  Driver/Profiler.cpp
  Driver/Scheduler.cpp
  Driver/Streams.cpp
  Driver/TensorMaps.cpp
  Instructions/AsyncCopy.cpp
  Instructions/Atomic.cpp
  Instructions/Barrier.cpp
  Instructions/Bitwise.cpp
  Instructions/BulkCopy.cpp
  Instructions/Comparison.cpp
  Instructions/Control.cpp
  Instructions/Conversion.cpp
  Instructions/Families.cpp
  Instructions/Fence.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/LoadStore.cpp
  Instructions/MatrixMove.cpp
  Instructions/MBarrier.cpp
  Instructions/Mma.cpp
  Instructions/MmaTf32.cpp
  Instructions/Move.cpp
  Instructions/RegisterLimit.cpp
  Instructions/TensorMove.cpp
  Instructions/TensorProduct.cpp
  Instructions/WarpExchange.cpp
  Instructions/Wgmma.cpp
  Machine/AsyncProxy.cpp
  Machine/Block.cpp
  Machine/BulkStoreQueue.cpp
  Machine/Counters.cpp
  Machine/GlobalMemory.cpp
  Machine/Launch.cpp
  Machine/MBarrier.cpp
  Machine/MemoryAccess.cpp
  Machine/Ordering.cpp
  Machine/RegisterPool.cpp
  Machine/SharedMemory.cpp
  Machine/TensorMemory.cpp
  Machine/Warp.cpp
  Machine/WgmmaQueue.cpp
  Profile/Counting.cpp
  Profile/CountingBlock.cpp
  Profile/Dependences.cpp
  Profile/Effects.cpp
  Profile/FlatFunction.cpp
  Profile/PlainBarriers.cpp
  Profile/Probes.cpp
  Profile/Simplification.cpp
  Profile/Slicing.cpp
  Profile/TimeModel.cpp
  PTX/Decoder.cpp
  PTX/KernelBuilder.cpp
  PTX/Lexer.cpp
  PTX/Lifetimes.cpp
  PTX/Parser.cpp
  PTX/SpecialRegisters.cpp
  PTX/Syntax.cpp)
target_link_libraries(AttnSimCuda PRIVATE AttnSimSupport)
set_target_properties(AttnSimCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(AttnSimNccl SHARED
  NCCL/Communicator.cpp
  NCCL/Groups.cpp
  NCCL/Remote.cpp
  NCCL/Transfers.cpp)
target_link_libraries(AttnSimNccl PRIVATE AttnSimCuda)
set_target_properties(AttnSimNccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)

add_library(AttnSimCublas SHARED CuBLAS/Gemm.cpp)
target_include_directories(AttnSimCublas PRIVATE ${PROJECT_SOURCE_DIR}/runtime/lib)
target_link_libraries(AttnSimCublas PRIVATE AttnSimCuda)
set_target_properties(AttnSimCublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)

# A folder of their own keeps the stand-ins off the runtime's search path.
set_target_properties(AttnSimCuda AttnSimCublas AttnSimNccl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gpu-sim
  LINK_FLAGS "-Wl,-Bsymbolic -Wl,-z,nodelete")

add_executable(attn-gpu-sim Tool/Main.cpp Tool/Profile.cpp)
target_link_libraries(attn-gpu-sim PRIVATE AttnSimSupport AttnToolSupport)
add_dependencies(attn-gpu-sim AttnSimCuda AttnSimCublas AttnSimNccl)
