"""Host programs that tests run inside the simulator. Flags choose between right and wrong."""

import contextlib
import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sim_cuda import (
    NCCL_IN_PROGRESS,
    Buffer,
    CallError,
    Handle,
    Size,
    create,
    create_stream,
    cuda,
    nccl,
    run_kernel,
    status_of,
    use_device,
)

NCCL_TYPES = {"float16": 6, "float32": 7, "float64": 8, "uint16": 9}  # The last holds bf16.
NCCL_SUM = 0


def describe_devices() -> list[tuple[str, int]]:
    max_shared_memory_per_block_optin = 97
    cuda("cuInit", 0)
    count, shared, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(64)
    cuda("cuDeviceGetCount", ctypes.byref(count))
    devices = []
    for device in range(count.value):
        cuda("cuDeviceGetName", name, len(name), device)
        cuda(
            "cuDeviceGetAttribute", ctypes.byref(shared), max_shared_memory_per_block_optin, device
        )
        devices.append((name.value.decode(), shared.value))
    return devices


def count_multiprocessors() -> int:
    multiprocessor_count, count = 16, ctypes.c_int()
    cuda("cuInit", 0)
    cuda("cuDeviceGetAttribute", ctypes.byref(count), multiprocessor_count, 0)
    return count.value


def load_module(image: bytes) -> str:
    use_device(0)
    return status_of("cuModuleLoadData", ctypes.byref(Handle()), image)


def read_fresh_memory() -> np.ndarray:
    use_device(0)
    result = np.zeros(4, np.float32)
    size = Size(result.nbytes)
    cuda("cuMemcpyDtoH_v2", result.ctypes, create("cuMemAlloc_v2", size), size)
    return result


def read_after_free() -> None:
    use_device(0)
    buffer = Buffer(np.zeros(4))
    cuda("cuMemFree_v2", buffer.address)
    buffer.read()


def replay_a_kernel(ptx: str, name: str, unloads: bool) -> None:
    use_device(0)
    module, stream, graph = create("cuModuleLoadData", ptx.encode()), create_stream(), Handle()
    function = create("cuModuleGetFunction", module, name.encode())
    cuda("cuStreamBeginCapture_v2", stream, 0)
    cuda("cuLaunchKernel", function, 1, 1, 1, 32, 1, 1, 0, stream, None, None)
    cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    if unloads:
        cuda("cuModuleUnload", module)
    cuda("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, Size(0)), stream)
    cuda("cuStreamSynchronize", stream)


def dereference_device_pointer() -> bytes:
    use_device(0)
    return ctypes.string_at(Buffer(np.zeros(4)).address, 1)


def call_after_fault(ptx: str) -> list[str]:
    """Returns the status of a later call on the device that faulted, and on another."""
    with contextlib.suppress(CallError):
        run_kernel(ptx, "test", [np.zeros(32, np.uint32)])
    statuses = []
    for device in (0, 1):
        use_device(device)
        statuses.append(status_of("cuMemAlloc_v2", ctypes.byref(Handle()), Size(4)))
    return statuses


def order(earlier: Handle, later: Handle) -> None:
    event = create("cuEventCreate", 0)
    cuda("cuEventRecord", event, earlier)
    cuda("cuStreamWaitEvent", later, event, 0)


def copy_across_streams(waits_for_write: bool, waits_for_read: bool) -> int:
    """One stream sets a word to 1 and then to 2. Another copies it in between."""
    use_device(0)
    writer, reader = create_stream(), create_stream()
    word, copy = Buffer(np.zeros(1, np.uint32)), Buffer(np.zeros(1, np.uint32))
    cuda("cuMemsetD32Async", word.address, 1, Size(1), writer)
    if waits_for_write:
        order(writer, reader)
    cuda("cuMemcpyDtoDAsync_v2", copy.address, word.address, word.size, reader)
    if waits_for_read:
        order(reader, writer)
    cuda("cuMemsetD32Async", word.address, 2, Size(1), writer)
    cuda("cuCtxSynchronize")
    return int(copy.read()[0])


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


class Config(ctypes.Structure):
    """The start of ncclConfig_t."""

    _fields_ = (("header", ctypes.c_char * 16), ("blocking", ctypes.c_int))


class Rank:
    def __init__(self, index: int, count: int, unique_id: UniqueId, blocking: bool) -> None:
        use_device(index)
        self.index, self.count, self.stream, self.comm = index, count, create_stream(), Handle()
        config = ctypes.byref(Config(blocking=blocking))
        nccl("ncclCommInitRankConfig", ctypes.byref(self.comm), count, unique_id, index, config)
        self.poll()

    def poll(self) -> None:
        state = ctypes.c_int(NCCL_IN_PROGRESS)
        while state.value == NCCL_IN_PROGRESS:
            nccl("ncclCommGetAsyncError", self.comm, ctypes.byref(state))

    def post(self, function: str, buffers: list[Buffer], count: int, *rest: int) -> None:
        addresses = [buffer.address for buffer in buffers]
        dtype = NCCL_TYPES[buffers[0].array.dtype.name]
        nccl(function, *addresses, Size(count), dtype, *rest, self.comm, self.stream)


def on_ranks(count: int, program: Callable[..., Any], blocking: bool = True, **flags: Any) -> Any:
    unique_id = UniqueId()
    nccl("ncclGetUniqueId", ctypes.byref(unique_id))

    def run(index: int) -> Any:
        return program(Rank(index, count, unique_id, blocking), **flags)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def shift_ring(
    rank: Rank, groups: bool = True, receives: int | None = 2, polls: bool = True
) -> list[float]:
    """Sends two copies of the rank's number to the next rank."""
    outgoing, incoming = Buffer(np.full(2, float(rank.index))), Buffer(np.full(2, -1.0))
    if groups:
        nccl("ncclGroupStart")
    rank.post("ncclSend", [outgoing], 2, (rank.index + 1) % rank.count)
    if receives is not None:
        rank.post("ncclRecv", [incoming], receives, (rank.index - 1) % rank.count)
    if groups:
        nccl("ncclGroupEnd")
    if polls:
        rank.poll()
    return list(incoming.read(rank.stream))


def run_collectives(rank: Rank, inputs: np.ndarray) -> list[np.ndarray]:
    """Returns the all-gather, all-reduce and reduce-scatter of the rows of `inputs`."""
    own = Buffer(inputs[rank.index])
    length = own.array.size
    gathered, reduced = Buffer(np.zeros_like(inputs)), Buffer(inputs[rank.index])
    scattered = Buffer(np.zeros(length // rank.count, inputs.dtype))
    rank.post("ncclAllGather", [own, gathered], length)
    rank.post("ncclAllReduce", [reduced, reduced], length, NCCL_SUM)
    rank.post("ncclReduceScatter", [own, scattered], length // rank.count, NCCL_SUM)
    return [buffer.read(rank.stream) for buffer in (gathered, reduced, scattered)]


def gather_by_parity(rank: Rank) -> list[float]:
    """Gathers the numbers of the ranks of the same parity, in descending order."""
    parent, rank.comm = rank.comm, Handle()
    nccl("ncclCommSplit", parent, rank.index % 2, -rank.index, ctypes.byref(rank.comm), None)
    rank.poll()
    gathered = Buffer(np.zeros(rank.count // 2))
    rank.post("ncclAllGather", [Buffer(np.array([float(rank.index)])), gathered], 1)
    rank.poll()
    result = list(gathered.read(rank.stream))
    nccl("ncclCommDestroy", rank.comm)
    return result


def abort_unmatched_send(rank: Rank) -> list[str]:
    """Returns the state of the stream before and after the abort."""
    rank.post("ncclSend", [Buffer(np.zeros(1))], 1, 1 - rank.index)
    before = status_of("cuStreamQuery", rank.stream)
    nccl("ncclCommAbort", rank.comm)
    return [before, status_of("cuStreamQuery", rank.stream)]
