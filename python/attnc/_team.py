"""All ranks of a mesh, as threads of this process."""

import functools
import os
import threading
from collections.abc import Sequence
from ctypes import c_int64, c_void_p

from . import _native as native
from ._context import Communicator, Context, Statistics, gpus
from ._errors import Error
from ._library import Entry, Shape
from ._view import View

# Each rank's GPU, or None for the CPU.
Devices = tuple[int | None, ...]

_MAX_RANKS = 4096


def choose_devices(rank_count: int, on_cpu: bool) -> Devices:
    """With fewer GPUs than ranks, neighbours share one."""
    if rank_count > _MAX_RANKS:
        raise Error(f"{rank_count} ranks are beyond the limit of {_MAX_RANKS} for one process")
    if on_cpu:
        return (None,) * rank_count
    used = gpus()[:rank_count]
    if not used:
        raise Error("the program has no code for the CPU, and there is no GPU of sm_80 or later")
    return tuple(used[rank * len(used) // rank_count].index for rank in range(rank_count))


class Team:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._lock = threading.Lock()
        self._communicators: list[Communicator] = []
        self._contexts: list[Context] = []

    def call(
        self, entry: Entry, extents: Shape, views: Sequence[Sequence[View]]
    ) -> list[Statistics]:
        """Runs each rank on its views, and returns once all have finished."""
        with self._lock:
            if not self._contexts:
                self._connect()
            for context, own in zip(self._contexts, views, strict=True):
                strides = [stride for view in own for stride in view.strides]
                context.frame(entry).fill(extents, [view.address for view in own], strides)
            try:
                self._run(entry)
            except BaseException:
                # A failure aborts the communicators for good.
                self._contexts = []
                raise
            return [context.statistics() for context in self._contexts]

    def _connect(self) -> None:
        count = len(self._devices)
        handles = (c_void_p * count)()
        native.check(native.runtime().attn_communicator_create_in_process(c_int64(count), handles))
        self._communicators = [Communicator(c_void_p(handle)) for handle in handles]
        # Only a single rank takes tensors from DLPack, which orders them on the default stream.
        stream = native.LEGACY_STREAM if count == 1 else 0
        self._contexts = [
            Context(gpu, communicator, stream=stream)
            for gpu, communicator in zip(self._devices, self._communicators, strict=True)
        ]

    def _run(self, entry: Entry) -> None:
        errors: list[Error] = []

        def run_rank(context: Context) -> None:
            try:
                context.frame(entry).call()
                context.synchronize()
            except Error as error:
                errors.append(error)

        first, *others = self._contexts
        threads = [threading.Thread(target=run_rank, args=[context]) for context in others]
        try:
            for thread in threads:
                thread.start()
            run_rank(first)
            for thread in threads:
                thread.join()
        except BaseException:
            # No rank may go on waiting for the others, or using memory that is about to be freed.
            self._communicators[0].abort()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise
        if errors:
            raise min(errors, key=lambda error: isinstance(error, native.Aborted))


@functools.cache
def team_for(devices: Devices) -> Team:
    return Team(devices)


os.register_at_fork(after_in_child=team_for.cache_clear)
