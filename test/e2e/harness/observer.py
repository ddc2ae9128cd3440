"""Lists what each rank of a call queues on a simulated GPU, with NCCL between them.

The ranks are threads of a process on the simulator, which this file also serves as.
"""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p

from attnc._native import CUDA, Buffer, ContextParams
from harness.caller import attn, open_main
from harness.tools import compile_library, succeed

STEPS = {
    # The communication stream waits for earlier work, gets NCCL's calls, and marks their end.
    "cuEventRecord cuStreamWaitEvent cuEventRecord": "start",
    "cuStreamWaitEvent": "wait",
    "cuLaunchKernel": "kernel",
    "cuMemsetD32Async": "memset",
    "cuMemcpyDtoDAsync_v2": "copy",
}
# The peers first compare their calls, on the communication stream.
COMPARISON = "cuEventRecord wait kernel "
BUFFER_BYTES = 2**20


def list_steps(device, program, ranks, strides=None):
    """Returns each rank's STEPS in a second call, after the comparison.

    `strides` are those of the tensors that are not dense, by name. All extents are static.
    """
    library = compile_library(program.ir, device.target, *device.options)
    layouts = [
        [(strides or {}).get(name) for name in names]
        for names in (program.arguments, program.results)
    ]
    request = json.dumps([str(library), ranks, *layouts])
    steps = []
    for calls in json.loads(succeed(*device.launcher, sys.executable, __file__, request).stdout):
        text = " ".join(name for name in calls if name in " ".join(STEPS).split())
        for pattern, step in STEPS.items():
            text = text.replace(pattern, step)
        assert text.startswith(COMPARISON)
        steps.append(text.removeprefix(COMPARISON))
    return steps


def observe_ranks(path, ranks, *layouts):
    observe = ctypes.CDLL("libcuda.so.1").attn_sim_observe_calls
    function, nccl_id = open_main(path), ctypes.create_string_buffer(128)
    attn("nccl_unique_id", nccl_id)

    def run(rank):
        peers, context, calls = c_void_p(), c_void_p(), []
        attn("communicator_create_nccl", nccl_id, c_int64(ranks), c_int64(rank), rank, byref(peers))
        params = ContextParams(device=CUDA, gpu=rank, communicator=peers)
        attn("context_create", byref(params), byref(context))

        def allocate(strides):
            data, size = c_void_p(), c_size_t(BUFFER_BYTES)
            attn("memory_allocate", context, size, byref(data))
            attn("memory_upload", context, data, bytes(BUFFER_BYTES), size)
            return Buffer(data, strides and (c_int64 * len(strides))(*strides))

        buffers = [(Buffer * len(each))(*map(allocate, each)) for each in layouts]
        attn("call", function, context, None, *buffers)
        observer = ctypes.CFUNCTYPE(None, c_char_p)(lambda name: calls.append(name.decode()))
        observe(observer)
        attn("call", function, context, None, *buffers)
        observe(None)
        attn("context_destroy", context)
        attn("communicator_destroy", peers)
        return calls

    with ThreadPoolExecutor(ranks) as pool:
        return list(pool.map(run, range(ranks)))


if __name__ == "__main__":
    print(json.dumps(observe_ranks(*json.loads(sys.argv[1]))))
