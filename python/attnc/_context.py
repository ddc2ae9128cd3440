"""Devices, communicators and contexts: where a rank's calls run."""

import functools
import os
import weakref
from ctypes import byref, c_double, c_int, c_void_p
from dataclasses import dataclass, fields

from . import _native as native

# The capabilities that have kernels on tcgen05.
BLACKWELL = 100, 103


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
        return Statistics.convert(native.ask(native.Statistics, "attn_context_statistics", context))

    @staticmethod
    def convert(read: native.Statistics) -> "Statistics":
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
        self.handle = native.ask(c_void_p, "attn_context_create", byref(params))
        release_with(self, "attn_context_destroy", self.handle, keep=communicator)
