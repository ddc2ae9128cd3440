"""A compiled ring starts the next transfer before a block's kernel, and waits for it after.

The ranks are threads of a process on the simulator, which this file also serves as. That the kernel
can run while the transfer is stuck is shown by the runtime's own tests.
"""

import ctypes
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p

import pytest

from attnc._native import CUDA, Buffer, ContextParams
from harness.caller import attn, open_main
from harness.programs import Small, on_qkv, split
from harness.tools import SM_86, compile_library, succeed

RANKS = 4
STEPS = {
    # The communication stream waits for earlier work, gets NCCL's calls, and marks their end.
    "cuEventRecord cuStreamWaitEvent cuEventRecord": "start",
    "cuStreamWaitEvent": "wait",
    "cuLaunchKernel": "kernel",
}
# The peers first compare their calls, on the communication stream.
COMPARISON = "cuEventRecord wait kernel kernel "


def observe_ranks(path, arguments, results):
    """Returns the driver calls that each rank makes in a second call of the library."""
    observe = ctypes.CDLL("libcuda.so.1").attn_sim_observe_calls
    function, nccl_id = open_main(path), ctypes.create_string_buffer(128)
    attn("nccl_unique_id", nccl_id)

    def run(rank):
        peers, context, calls = c_void_p(), c_void_p(), []
        attn("communicator_create_nccl", nccl_id, c_int64(RANKS), c_int64(rank), rank, byref(peers))
        params = ContextParams(device=CUDA, gpu=rank, communicator=peers)
        attn("context_create", byref(params), byref(context))

        def allocate():
            data, zeros = c_void_p(), bytes(2**16)
            attn("memory_allocate", context, c_size_t(len(zeros)), byref(data))
            attn("memory_upload", context, data, zeros, c_size_t(len(zeros)))
            return Buffer(data)

        buffers = [(Buffer * n)(*(allocate() for _ in range(n))) for n in (arguments, results)]
        attn("call", function, context, None, *buffers)
        observer = ctypes.CFUNCTYPE(None, c_char_p)(lambda name: calls.append(name.decode()))
        observe(observer)
        attn("call", function, context, None, *buffers)
        observe(None)
        attn("context_destroy", context)
        attn("communicator_destroy", peers)
        return calls

    with ThreadPoolExecutor(RANKS) as pool:
        return list(pool.map(run, range(RANKS)))


def list_steps(program):
    library = compile_library(program.ir, SM_86.target)
    counts = (str(len(names)) for names in (program.arguments, program.results))
    done = succeed(*SM_86.launcher, sys.executable, __file__, library, *counts)
    for calls in json.loads(done.stdout):
        text = " ".join(name for name in calls if name in " ".join(STEPS).split())
        for pattern, step in STEPS.items():
            text = text.replace(pattern, step)
        assert text.startswith(COMPARISON)
        # Two tiny kernels mark each wait.
        yield text.removeprefix(COMPARISON).replace("kernel wait kernel", "wait")


@pytest.fixture
def case():
    shardings = on_qkv(split(rows="{x}"))
    return Small(mask="", mesh=f"x = {RANKS}", shardings=shardings, strategy="ring")


def test_forward(case):
    # The last two kernels take the last block and merge.
    expected = "start kernel wait " * (RANKS - 1) + "kernel kernel"
    assert list(list_steps(case.forward())) == [expected] * RANKS


def test_backward(case):
    # A block's gradients start home after its kernels, and are added up after the next block's.
    expected = [
        "kernels start kernels",
        "wait start kernels start",
        "wait start kernels wait kernels start",
        "wait kernels wait kernels start",
        "wait kernels",
    ]
    ranks = [re.sub("kernel( kernel)*", "kernels", each) for each in list_steps(case.backward())]
    assert ranks == [" ".join(expected)] * RANKS


if __name__ == "__main__":
    print(json.dumps(observe_ranks(sys.argv[1], *map(int, sys.argv[2:]))))
