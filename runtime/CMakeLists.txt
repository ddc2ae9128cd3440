find_package(Threads REQUIRED)
find_program(ATTN_CLANG NAMES clang++-22 clang++ REQUIRED
  DOC "A clang that can target NVPTX")

# Compiles freestanding C++ to PTX that every supported driver and GPU accepts,
# and lets `target` include it as a string literal from NAME.ptx.inc.
function(attn_embed_ptx target source)
  cmake_path(GET source STEM name)
  cmake_path(ABSOLUTE_PATH source)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  set(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_custom_command(OUTPUT ${ptx}.inc BYPRODUCTS ${ptx}
    COMMAND ${ATTN_CLANG} --target=nvptx64-nvidia-cuda -march=sm_80
      --cuda-feature=+ptx70 --cuda-path=none -nogpulib -ffreestanding -std=c++20
      -O2 -fno-jump-tables -Wall -I${root}/include -I${root}/lib
      -MD -MT ${ptx}.inc -MF ${ptx}.d -S ${source} -o ${ptx}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${ptx} -DOUTPUT=${ptx}.inc
      -P ${root}/EmbedPtx.cmake
    DEPENDS ${source} ${root}/EmbedPtx.cmake
    DEPFILE ${ptx}.d
    VERBATIM)
  target_sources(${target} PRIVATE ${ptx}.inc)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Index arithmetic and host copies, with which attn-run also splits its files.
add_library(AttnRuntimeLayout STATIC
  lib/Layout/CopyBatch.cpp
  lib/Layout/IndexSet.cpp
  lib/Layout/LoopNest.cpp
  lib/Layout/Overlap.cpp
  lib/Layout/StridedCopy.cpp
  lib/Layout/StridedSum.cpp
  lib/Layout/View.cpp)
target_include_directories(AttnRuntimeLayout PUBLIC include lib)

# Messages between processes, with which attn-run also keeps its ranks in step.
add_library(AttnRuntimeMpi STATIC
  lib/Mpi/Mpi.cpp
  lib/Mpi/MpiChannel.cpp
  lib/Mpi/MpiRequest.cpp
  lib/Support/Waiting.cpp)
target_include_directories(AttnRuntimeMpi PUBLIC include lib)
target_link_libraries(AttnRuntimeMpi PUBLIC ${CMAKE_DL_LIBS})

# The CPU's threads and its matrix products.
add_library(AttnRuntimeProducts STATIC
  lib/Device/Cpu/Products.cpp
  lib/Device/Cpu/ThreadPool.cpp)
target_include_directories(AttnRuntimeProducts PUBLIC include lib)
target_link_libraries(AttnRuntimeProducts PUBLIC Threads::Threads)

function(attn_add_products level)
  string(TOLOWER ${level} name)
  set(target AttnRuntimeProducts${level})
  add_library(${target} OBJECT lib/Device/Cpu/Products/Block.cpp)
  target_include_directories(${target} PRIVATE include lib)
  target_compile_definitions(${target} PRIVATE
    ATTN_LEVEL=ATTN_RT_CPU_${level} ATTN_LEVEL_NAMESPACE=${name})
  # Without optimisation, one instruction set's copy of an inline function could
  # come to serve the others.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast ${ARGN})
  target_sources(AttnRuntimeProducts PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

attn_add_products(BASELINE)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
  attn_add_products(AVX2 -march=x86-64-v3)
  attn_add_products(AVX512 ${avx512})
  attn_add_products(AVX512_BF16 ${avx512} -mavx512bf16)
endif()

add_library(attn_runtime SHARED
  lib/API/Abi.cpp
  lib/API/Boundary.cpp
  lib/API/Calls.cpp
  lib/API/Devices.cpp
  lib/API/Queries.cpp
  lib/API/Teams.cpp
  lib/Communicator/Board.cpp
  lib/Communicator/Communicator.cpp
  lib/Communicator/CustomCommunicator.cpp
  lib/Communicator/InProcessCommunicator.cpp
  lib/Communicator/MpiCommunicator.cpp
  lib/Communicator/Nccl.cpp
  lib/Communicator/NcclCommunicator.cpp
  lib/Communicator/NcclHandles.cpp
  lib/Device/Cpu/CpuDevice.cpp
  lib/Device/Cuda/Cublas.cpp
  lib/Device/Cuda/CudaDevice.cpp
  lib/Device/Cuda/CudaDriver.cpp
  lib/Device/Cuda/Gpu.cpp
  lib/Device/Cuda/TensorMap.cpp
  lib/Execution/Agreement.cpp
  lib/Execution/Alarm.cpp
  lib/Execution/AllReduce.cpp
  lib/Execution/Context.cpp
  lib/Execution/CopyExchange.cpp
  lib/Execution/Exchange.cpp
  lib/Execution/Execution.cpp
  lib/Execution/Library.cpp
  lib/Execution/Matmul.cpp
  lib/Execution/Operand.cpp
  lib/Execution/PreparedCalls.cpp
  lib/Execution/Program.cpp
  lib/Execution/SendRecv.cpp
  lib/Execution/Shipment.cpp
  lib/Execution/SumExchange.cpp
  lib/Execution/Workspace.cpp
  lib/Team/Team.cpp
  ${PROJECT_SOURCE_DIR}/lib/Documents/Balance.cpp
  ${PROJECT_SOURCE_DIR}/lib/Documents/Documents.cpp)
attn_embed_ptx(attn_runtime lib/Communicator/BoardKernel.cpp)
attn_embed_ptx(attn_runtime lib/Device/Cuda/CopyKernel.cpp)
attn_embed_ptx(attn_runtime lib/Device/Cuda/StoreKernel.cpp)
attn_embed_ptx(attn_runtime lib/Device/Cuda/SumKernel.cpp)
target_include_directories(attn_runtime PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(attn_runtime PRIVATE
  AttnCudaHeaders AttnRuntimeLayout AttnRuntimeMpi AttnRuntimeProducts
  ${CMAKE_DL_LIBS})
target_link_options(attn_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
