"""Devices, communicators and contexts: where a rank's calls run."""

import functools
import os
import struct
import weakref
from collections.abc import Sequence
from ctypes import addressof, byref, c_double, c_int, c_int64, c_void_p
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any

from . import _native as native
from ._library import Entry


@dataclass(frozen=True)
class Gpu:
    """`capability` is as in a target's name: 86 for an A10."""

    index: int
    name: str
    capability: int
    memory_bytes: int


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """Returns the GPUs that attnc can use, which are those from sm_80 on."""
    found = []
    for index in range(native.ask(c_int, "attn_gpu_count").value):
        info = native.ask(native.GpuInfo, "attn_gpu_describe", index)
        capability = native.ask(c_int, "attn_gpu_capability", index).value
        if info.is_usable:
            found.append(Gpu(index, info.name.decode(), capability, info.memory_bytes))
    return tuple(found)


@dataclass(frozen=True)
class Statistics:
    """One rank's figures for one call, as `attn-run --stats` gives them."""

    bytes_received: int
    peak_bytes: int
    # None on a GPU, which does not count them.
    scores_computed: int | None
    bytes_copied: int
    allocations: int
    modules_loaded: int
    collectives: dict[str, int]

    @staticmethod
    def read(context: c_void_p) -> "Statistics":
        read = native.ask(native.Statistics, "attn_context_statistics", context)
        kinds = "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send_recv"
        collectives = {kind: count for kind in kinds if (count := getattr(read, kind))}
        figures = {field.name: getattr(read, field.name) for field in fields(Statistics)[:-1]}
        if figures["scores_computed"] == native.NOT_COUNTED:
            figures["scores_computed"] = None
        return Statistics(**figures, collectives=collectives)


def release_with(owner: object, function: str, *handles: c_void_p, keep: object = None) -> None:
    """Releases a handle once its owner is gone, and only then lets go of `keep`."""

    def release(process: int, _: object) -> None:
        # A forked child has the handle, but not the threads behind it.
        if process == os.getpid():
            getattr(native.runtime(), function)(*handles)

    # At exit, the peers and the driver may be gone already.
    weakref.finalize(owner, release, os.getpid(), keep).atexit = False


class Communicator:
    def __init__(self, handle: c_void_p, callbacks: object = None) -> None:
        self.handle = handle
        release_with(self, "attn_communicator_destroy", handle, keep=callbacks)

    def skip_call(self) -> None:
        native.check(native.runtime().attn_communicator_skip_call(self.handle))

    def set_timeout(self, seconds: float) -> None:
        native.check(native.runtime().attn_communicator_set_timeout(self.handle, c_double(seconds)))


class Frame:
    """The C arguments of a function's calls in one context, which are filled in for each."""

    def __init__(self, context: c_void_p, entry: Entry, extent_count: int) -> None:
        offsets = list(accumulate((len(each.shape) for each in entry.types), initial=0))
        # All strides, then the extents.
        self._numbers = numbers = (c_int64 * (offsets[-1] + extent_count))()
        self._pack = struct.Struct(f"{len(numbers)}q").pack_into
        # An attn_buffer is the addresses of the data and of the strides.
        buffers: Any = (c_int64 * (2 * len(entry.types)))()
        self._buffers = buffers
        buffers[1::2] = [addressof(numbers) + 8 * offset for offset in offsets[:-1]]
        extents, results = (
            byref(numbers, 8 * offsets[-1]),
            byref(buffers, 16 * entry.argument_count),
        )
        call = entry.handle, context, extents, buffers, results
        self._needed, self._options = c_int64(), native.CallOptions()
        runtime = native.runtime()
        self._measure = functools.partial(runtime.attn_call_workspace, *call, byref(self._needed))
        self._call_with = functools.partial(runtime.attn_call_with, *call, byref(self._options))

    def fill(self, extents: Sequence[int], addresses: list[int], strides: list[int]) -> None:
        """`strides` are those of all tensors, one after the other."""
        self._buffers[0::2] = addresses
        self._pack(self._numbers, 0, *strides, *extents)

    def workspace_bytes(self) -> int:
        native.check(self._measure())
        return self._needed.value

    def call_with(self, stream: int, workspace: int, workspace_bytes: int) -> None:
        options = self._options
        options.stream = stream
        options.workspace = workspace
        options.workspace_bytes = workspace_bytes
        if not native.interrupts.is_watched:
            native.interrupts.watch()
        native.check(self._call_with())


class Context:
    """For one thread at a time. `gpu` is None for the CPU."""

    def __init__(
        self,
        gpu: int | None,
        communicator: Communicator | None = None,
        *,
        threads: int = 0,
        stream: int = 0,
    ) -> None:
        params = native.ContextParams(
            device=native.CPU if gpu is None else native.CUDA,
            gpu=gpu or 0,
            stream=stream,
            threads=threads,
            communicator=communicator and communicator.handle,
        )
        self.handle = handle = native.ask(c_void_p, "attn_context_create", byref(params))
        release_with(self, "attn_context_destroy", handle, keep=communicator)
        self.frame = functools.lru_cache(maxsize=1024)(functools.partial(Frame, handle))
