"""Calls a compiled library of one rank on torch's tensors and stream, through the C API."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_int64, c_void_p
from pathlib import Path
from typing import Self

import torch

from attnc import _native as native
from attnc._native import Buffer

from . import BenchmarkError


def make_buffers(tensors: Sequence[torch.Tensor]) -> ctypes.Array[Buffer]:
    buffers = [Buffer(t.data_ptr(), (c_int64 * t.dim())(*t.stride())) for t in tensors]
    return (Buffer * len(buffers))(*buffers)


def make_params(device: torch.device) -> native.ContextParams:
    if device.type == "cpu":
        return native.ContextParams(device=native.CPU, threads=torch.get_num_threads())
    stream = torch.cuda.current_stream(device)
    handle = stream.cuda_stream or native.LEGACY_STREAM
    return native.ContextParams(device=native.CUDA, gpu=stream.device.index, stream=handle)


class Program:
    """A library's function `main`, with a context. Unlike attnc's, both are freed on exit."""

    def __init__(self, library: Path, device: torch.device) -> None:
        self.api = api = native.runtime()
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

    def read_statistics(self) -> native.Statistics:
        statistics = native.Statistics()
        self.check(self.api.attn_context_statistics(self.context, byref(statistics)))
        return statistics
