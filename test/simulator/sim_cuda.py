"""The CUDA driver and NCCL through ctypes, for programs that run inside the simulator."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

Handle = ctypes.c_void_p
Size = ctypes.c_size_t

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
STREAM_NON_BLOCKING = 1
NCCL_IN_PROGRESS = 7
# NumPy holds bf16 as uint16.
TENSOR_TYPES = {"uint8": 0, "uint32": 2, "float16": 6, "float32": 7, "uint16": 9}


class CallError(Exception):
    pass


@cache
def load(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(library)


def status_of(function: str, *arguments: Any) -> str:
    """Calls the driver, and returns the name of the status."""
    driver = load("libcuda.so.1")
    name = ctypes.c_char_p()
    driver.cuGetErrorName(getattr(driver, function)(*arguments), ctypes.byref(name))
    return (name.value or b"").decode()


def cuda(function: str, *arguments: Any) -> None:
    if (status := status_of(function, *arguments)) != "CUDA_SUCCESS":
        raise CallError(f"{function}: {status}")


def nccl(function: str, *arguments: Any) -> None:
    if (status := getattr(load("libnccl.so.2"), function)(*arguments)) not in (0, NCCL_IN_PROGRESS):
        raise CallError(f"{function}: {status}")


def create(function: str, *arguments: Any) -> Handle:
    """Calls a driver function whose first argument receives a handle."""
    handle = Handle()
    cuda(function, ctypes.byref(handle), *arguments)
    return handle


def use_device(device: int) -> None:
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", device))


def create_stream() -> Handle:
    return create("cuStreamCreate", STREAM_NON_BLOCKING)


class Buffer:
    """A copy of an array on the current device."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = np.ascontiguousarray(array)
        self.size = Size(array.nbytes)
        self.address = create("cuMemAlloc_v2", self.size)
        cuda("cuMemcpyHtoD_v2", self.address, self.array.ctypes, self.size)
        cuda("cuCtxSynchronize")

    def read(self, stream: Handle | None = None) -> np.ndarray:
        result = np.empty_like(self.array)
        cuda("cuMemcpyDtoHAsync_v2", result.ctypes, self.address, self.size, stream)
        cuda("cuStreamSynchronize", stream)
        return result


@dataclass
class TensorMap:
    """A kernel argument that describes an array. Extents are in NumPy's order."""

    array: np.ndarray
    box: Sequence[int]
    swizzle: int = 0
    is_by_value: bool = True
    # Replace arguments of cuTensorMapEncodeTiled, whose order is the reverse.
    overrides: dict[str, Any] = field(default_factory=dict)

    def encode(self, address: int) -> np.ndarray:
        given = {
            "map_offset": 0,
            "type": TENSOR_TYPES[self.array.dtype.name],
            "rank": self.array.ndim,
            "offset": 0,
            "extents": self.array.shape[::-1],
            "strides": self.array.strides[-2::-1],
            "steps": [1] * self.array.ndim,
            "interleave": 0,
            "promotion": 0,
            "fill": 0,
        } | self.overrides
        room = np.zeros(256, np.uint8)
        encoded = room[-room.ctypes.data % 64 + given["map_offset"] :][:128]
        cuda(
            "cuTensorMapEncodeTiled",
            encoded.ctypes,
            given["type"],
            given["rank"],
            Handle(address + given["offset"]),
            *(np.array(given[name], np.uint64).ctypes for name in ("extents", "strides")),
            *(np.array(values, np.uint32).ctypes for values in (self.box[::-1], given["steps"])),
            given["interleave"],
            self.swizzle,
            given["promotion"],
            given["fill"],
        )
        return encoded


def run_kernel(
    ptx: str,
    name: str,
    arguments: Sequence[Any],
    grid: Sequence[int] = (1,),
    threads: int = 32,
    shared: int = 0,
    raises_limit: bool = True,
) -> list[np.ndarray]:
    """Takes arrays, maps and NumPy scalars, and returns what the kernel left in the arrays."""
    use_device(0)
    function = create(
        "cuModuleGetFunction", create("cuModuleLoadData", ptx.encode()), name.encode()
    )
    if raises_limit:
        cuda("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)

    buffers, values = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            buffers.append(Buffer(argument))
            argument = np.uint64(buffers[-1].address.value or 0)
        elif isinstance(argument, TensorMap):
            buffers.append(Buffer(argument.array))
            encoded = argument.encode(buffers[-1].address.value or 0)
            argument = (
                encoded if argument.is_by_value else np.uint64(Buffer(encoded).address.value or 0)
            )
        values.append(np.array(argument))
    pointers = (Handle * len(values))(*(value.ctypes.data for value in values))
    extents = (*grid, 1, 1)[:3]
    cuda("cuLaunchKernel", function, *extents, threads, 1, 1, shared, None, pointers, None)
    return [buffer.read() for buffer in buffers]
