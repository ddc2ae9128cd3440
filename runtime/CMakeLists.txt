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
  lib/Device/Cpu/OpenBlas.cpp
  lib/Device/Cpu/ThreadPool.cpp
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
  AttnCudaHeaders AttnRuntimeLayout AttnRuntimeMpi Threads::Threads
  ${CMAKE_DL_LIBS})

# Not linked: a program without matrix products runs without it.
file(GLOB openblas ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/scipy_openblas32)
find_path(ATTN_OPENBLAS_DIR lib/libscipy_openblas.so HINTS ${openblas} REQUIRED
  DOC "The folder of the Python package scipy-openblas32")
target_include_directories(attn_runtime SYSTEM PRIVATE ${ATTN_OPENBLAS_DIR}/include)
# As in an installation.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/attn)
file(CREATE_LINK ${ATTN_OPENBLAS_DIR}/lib/libscipy_openblas.so
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/attn/libscipy_openblas.so SYMBOLIC)
set_target_properties(attn_runtime PROPERTIES INSTALL_RPATH $ORIGIN/attn BUILD_WITH_INSTALL_RPATH ON)
target_link_options(attn_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
