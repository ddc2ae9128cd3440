"""Calls a compiled library of one rank on torch's tensors and stream, through the C API."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Self

import torch

from . import BenchmarkError

ATTN_DEVICE_CPU, ATTN_DEVICE_CUDA = 0, 1
CU_STREAM_LEGACY = 1


class ContextParams(ctypes.Structure):
    """attn_context_params."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_int),
        ("gpu", c_int),
        ("stream", c_void_p),
        ("threads", c_int64),
        ("communicator", c_void_p),
        ("allocate", c_void_p),
        ("deallocate", c_void_p),
        ("allocator_state", c_void_p),
    )


class Buffer(ctypes.Structure):
    """attn_buffer."""

    _fields_ = (("data", c_void_p), ("strides", ctypes.POINTER(c_int64)))


class Statistics(ctypes.Structure):
    """attn_statistics."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("bytes_received", c_int64),
        ("peak_bytes", c_int64),
        ("scores_computed", c_int64),
        ("collectives", c_int64 * 5),
    )


def make_buffers(tensors: Sequence[torch.Tensor]) -> ctypes.Array[Buffer]:
    buffers = [Buffer(t.data_ptr(), (c_int64 * t.dim())(*t.stride())) for t in tensors]
    return (Buffer * len(buffers))(*buffers)


def make_params(device: torch.device) -> ContextParams:
    size = ctypes.sizeof(ContextParams)
    if device.type == "cpu":
        return ContextParams(size, ATTN_DEVICE_CPU, threads=torch.get_num_threads())
    stream = torch.cuda.current_stream(device)
    # torch's default stream is 0, which would ask the runtime for a stream of its own.
    handle = stream.cuda_stream or CU_STREAM_LEGACY
    return ContextParams(size, ATTN_DEVICE_CUDA, stream.device.index, handle)


class Program:
    """A library's function `main`, with a context to run it in."""

    def __init__(self, runtime: Path, library: Path, device: torch.device) -> None:
        self.api = api = ctypes.CDLL(str(runtime))
        api.attn_last_error.restype = c_char_p
        api.attn_library_program.restype = c_void_p
        # The calls hold only addresses.
        self.bound: list[torch.Tensor] = []
        self.library, self.function, self.context = c_void_p(), c_void_p(), c_void_p()
        self.check(api.attn_library_open(bytes(library), byref(self.library)))
        program = c_void_p(api.attn_library_program(self.library))
        self.check(api.attn_program_find_function(program, b"main", byref(self.function)))
        self.check(api.attn_context_create(byref(make_params(device)), byref(self.context)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        statuses = (
            self.api.attn_context_destroy(self.context),
            self.api.attn_library_close(self.library),
        )
        # After a fault on the GPU these fail too, and would hide its cause.
        if failure is None:
            self.check(max(statuses))

    def check(self, status: int) -> None:
        if status != 0:
            raise BenchmarkError(self.api.attn_last_error().decode())

    def bind(
        self,
        extents: Sequence[int],
        arguments: Sequence[torch.Tensor],
        results: Sequence[torch.Tensor],
    ) -> Callable[[], None]:
        """Returns a function that makes the call."""
        self.bound += [*arguments, *results]
        operands = (c_int64 * len(extents))(*extents), *map(make_buffers, (arguments, results))
        return lambda: self.check(self.api.attn_call(self.function, self.context, *operands))

    def read_statistics(self) -> Statistics:
        statistics = Statistics(ctypes.sizeof(Statistics))
        self.check(self.api.attn_context_statistics(self.context, byref(statistics)))
        return statistics
