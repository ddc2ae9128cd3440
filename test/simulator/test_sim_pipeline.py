"""Proves partial `cp.async` with CUDA's own `__pipeline_memcpy_async`, which Triton ships.

NVIDIA's header implements it twice: with `cp.async` from sm_80 on, and in plain C++ before.
"""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import triton
from sim_cuda import run_kernel
from sim_harness import BUILD, CLANG, simulate

INCLUDE = Path(triton.__file__).parent / "backends" / "nvidia" / "include"

# Thread t copies SIZE bytes, of which the last t are to be zeros.
SOURCE = """
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __trap __builtin_trap
typedef __SIZE_TYPE__ size_t;
struct alignas(8) int2 { int words[2]; };
struct alignas(16) int4 { int words[4]; };
__device__ bool __isGlobal(const void *), __isShared(const void *);
__device__ unsigned atomicAdd_block(unsigned *, unsigned);
__device__ void __threadfence_block();
#include <cuda_pipeline_primitives.h>

extern "C" __device__ uint32_t __nvvm_get_smem_pointer(void *pointer) {
  return (size_t)(__attribute__((address_space(3))) void *)pointer;
}

extern "C" __attribute__((global)) void run(int4 *data) {
  __attribute__((shared)) int4 slots[SIZE + 1];
  int t = __nvvm_read_ptx_sreg_tid_x();
  slots[t] = {-1, -1, -1, -1};
  __pipeline_memcpy_async(slots + t, data + t, SIZE, t);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  data[t] = slots[t];
}
"""


def find_cuda_headers() -> str:
    """Triton's headers need <nv/target>, which is among those that the runtime is built with."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    return re.findall(r"^ATTN_CUDA_INCLUDE_DIR:\w+=(.*)", cache, re.M)[0]


def copy_partly(data: np.ndarray, size: int, arch: str) -> tuple[str, np.ndarray]:
    flags = f"--cuda-device-only --offload-arch={arch} --cuda-feature=+ptx70 -DSIZE={size}"
    flags += " --cuda-path=none -nogpuinc -nogpulib -ffreestanding -O2 -S"
    cuda = find_cuda_headers()
    # CUDA 13 toolkits keep <nv/target> in cccl.
    includes = [f"-I{folder}" for folder in (INCLUDE, cuda, f"{cuda}/cccl")]
    command = [CLANG, "-xcuda", "-", "-o", "-", *includes, *flags.split()]
    ptx = subprocess.check_output(command, input=SOURCE, text=True)
    run = simulate(run_kernel, ptx, "run", [data], threads=size + 1, options=[f"--arch={arch}"])
    return ptx, run.result[0]


@pytest.mark.parametrize(("size", "cache"), [(4, "ca"), (8, "ca"), (16, "cg")])
def test_partial_copy(size: int, cache: str) -> None:
    data = np.random.default_rng(0).integers(1, 255, (size + 1, 16), np.uint8)
    plain_ptx, expected = copy_partly(data, size, "sm_75")
    ptx, actual = copy_partly(data, size, "sm_80")
    assert "cp.async" not in plain_ptx
    assert ptx.count(f"cp.async.{cache}.shared.global") == size + 1
    assert (expected == 0).sum(axis=1).tolist() == list(range(size + 1))
    assert actual.tolist() == expected.tolist()
