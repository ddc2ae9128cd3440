# Finds ptxas, libdevice and the CUDA and NCCL headers, in a toolkit or in NVIDIA's
# Python packages. Nothing is linked: the runtime loads the driver and NCCL itself.

file(GLOB python_packages
  ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/*)
set(cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda ${python_packages})

find_program(ATTN_PTXAS ptxas HINTS ${cuda_roots} PATH_SUFFIXES bin REQUIRED)
find_file(ATTN_LIBDEVICE libdevice.10.bc HINTS ${cuda_roots} /usr/lib/cuda
  PATH_SUFFIXES nvvm/libdevice REQUIRED)
find_path(ATTN_CUDA_INCLUDE_DIR cuda.h HINTS ${cuda_roots} PATH_SUFFIXES include REQUIRED)
find_path(ATTN_NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_roots} PATH_SUFFIXES include REQUIRED)

add_library(AttnCudaHeaders INTERFACE)
target_include_directories(AttnCudaHeaders SYSTEM INTERFACE
  ${ATTN_CUDA_INCLUDE_DIR} ${ATTN_NCCL_INCLUDE_DIR})
