"""All ranks of a mesh, as threads of this process. The runtime's attn_team does the work."""

import functools
import os
import struct
import threading
from collections.abc import Sequence
from ctypes import addressof, byref, c_int, c_int64, c_void_p
from itertools import accumulate

from . import _native as native
from ._context import gpus, release_with
from ._errors import Error
from ._library import Entry, Shape
from ._view import View

# Each rank's GPU, or None for the CPU.
Devices = tuple[int | None, ...]


class _Connection:
    """An attn_team, which a failure aborts for good."""

    def __init__(self, rank_count: int, gpus: Sequence[int]) -> None:
        # Only a single rank takes tensors from DLPack, which orders them on the default stream.
        params = native.ContextParams(stream=native.LEGACY_STREAM if rank_count == 1 else 0)
        ranks = c_int64(rank_count), c_int64(len(gpus)), (c_int * len(gpus))(*gpus)
        self.handle = native.ask(c_void_p, "attn_team_create", *ranks, byref(params))
        release_with(self, "attn_team_destroy", self.handle)
        self.members = [
            native.ask(native.MemberInfo, "attn_team_member", self.handle, c_int64(rank))
            for rank in range(rank_count)
        ]
        self.contexts = [c_void_p(member.context) for member in self.members]


class Layouts:
    """A call's extents, and the strides of all tensors of one rank after the other."""

    def __init__(self, extents: Shape, views: Sequence[View]) -> None:
        numbers = [*extents, *(stride for view in views for stride in view.strides)]
        self.numbers = (c_int64 * len(numbers))(*numbers)
        first = addressof(self.numbers) + 8 * len(extents)
        # An attn_buffer is the addresses of the data and of the strides.
        self._words = [0] * (2 * len(views))
        ends = accumulate((8 * len(view.strides) for view in views), initial=first)
        self._words[1::2] = list(ends)[:-1]

    def make_buffers(self, addresses: Sequence[int]) -> bytes:
        words = self._words.copy()
        words[::2] = addresses
        return struct.pack(f"{len(words)}Q", *words)


class Team:
    def __init__(self, rank_count: int, gpus: Sequence[int]) -> None:
        self._connect = functools.partial(_Connection, rank_count, gpus)
        self._lock = threading.Lock()
        connection = self._connect()
        self._connection: _Connection | None = connection
        self.devices: Devices = tuple(m.gpu if gpus else None for m in connection.members)

    def call(
        self, entry: Entry, layouts: Layouts, addresses: Sequence[int]
    ) -> list[native.Statistics]:
        """Returns once all ranks have finished."""
        buffers = layouts.make_buffers(addresses)
        with self._lock:
            # It is kept only if the call succeeds.
            connection, self._connection = self._connection or self._connect(), None
            if not native.interrupts.is_watched:
                native.interrupts.watch()
            call = native.runtime().attn_team_call
            native.check(call(connection.handle, entry.handle, layouts.numbers, buffers))
            self._connection = connection
            return [
                native.ask(native.Statistics, "attn_context_statistics", each)
                for each in connection.contexts
            ]


_team_on = functools.cache(Team)
os.register_at_fork(after_in_child=_team_on.cache_clear)


def find_team(rank_count: int, on_cpu: bool, gpu: int | None) -> Team:
    """`gpu` is where the caller's tensors are, or None if they are on the host."""
    if gpu is not None:
        return _team_on(rank_count, (gpu,))
    if not on_cpu and not gpus():
        raise Error("the program has no code for the CPU, and there is no GPU of sm_80 or later")
    return _team_on(rank_count, () if on_cpu else tuple(each.index for each in gpus()))
