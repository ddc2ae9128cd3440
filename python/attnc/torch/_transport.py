"""Moves the runtime's messages between CPU ranks through torch.distributed."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from .. import _native as native
from .._context import Communicator

# Keeps these messages apart from the program's own in the same group.
_TAG = int.from_bytes(b"attn")


class _Transport:
    """No exception may leave a callback. Each returns None, or the address of a message."""

    def __init__(self, group: dist.ProcessGroup | None, ranks: Sequence[int]) -> None:
        self._group, self._ranks = group, ranks
        self._handles = itertools.count(1)
        self._pending: dict[int, list[dist.Work]] = {}

    def start(
        self, _: object, send_count: int, sends: Any, receive_count: int, receives: Any, out: Any
    ) -> int | None:
        try:
            works = [self._post(dist.irecv, each) for each in receives[:receive_count]]
            works += [self._post(dist.isend, each) for each in sends[:send_count]]
            out[0] = handle = next(self._handles)
            self._pending[handle] = works
        except BaseException as error:
            return self._report(error)
        return None

    def wait(self, _: object, handle: int) -> int | None:
        try:
            for work in self._pending.pop(handle):
                work.wait()
        except BaseException as error:
            return self._report(error)
        return None

    def _post(self, post: Any, message: native.Message) -> dist.Work:
        memory = (ctypes.c_char * message.bytes).from_address(message.data)
        tensor = torch.frombuffer(memory, dtype=torch.uint8)
        work: dist.Work = post(tensor, self._ranks[message.peer], self._group, _TAG)
        return work

    def _report(self, error: BaseException) -> int:
        self._message = ctypes.create_string_buffer(repr(error).encode())
        return ctypes.addressof(self._message)


def connect_through(
    group: dist.ProcessGroup | None, ranks: Sequence[int], rank: int
) -> Communicator:
    """`ranks` holds the global number of each rank of the mesh."""
    transport = _Transport(group, ranks)
    callbacks = native.Transport(
        rank_count=len(ranks),
        rank=rank,
        start=native.Start(transport.start),
        wait=native.Wait(transport.wait),
    )
    handle = native.ask(ctypes.c_void_p, "attn_communicator_create_custom", ctypes.byref(callbacks))
    return Communicator(handle, callbacks)
