"""The `overlap` command: what a slow link adds to the time of two CPU ranks."""

import ctypes
import itertools
import statistics
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnc import _native as native
from attnc._context import Communicator, Context, Statistics
from attnc._library import Entry, Library
from attnc._writer import Attributes, TensorSpec, write_attention

from . import BenchmarkError
from .compiler import Compiler, Job
from .tables import format_table

RANKS = 2
SHAPE = 1, 32, 2048, 128
STRATEGIES = "ring", "all_to_all", "all_gather"
PASSES = {
    "forward": (("q", "k", "v"), ("out", "lse")),
    "backward": (("q", "k", "v", "out", "lse", "dout"), ("dq", "dk", "dv")),
}
ROUNDS = 11
# Of a workspace.
# Of the time on a free link: what the transfers take, and what they may add.
TRANSFER_SHARE, TARGET_SHARE = 0.5, 0.1


@dataclass(frozen=True)
class Link:
    seconds_per_byte: float = 0
    # If not, a transfer begins only once it is waited for, so nothing can hide it.
    overlaps: bool = True


class Wire:
    """One direction of the link. A message takes its turn once both of its ends have started."""

    def __init__(self) -> None:
        self._lock, self._free_at = threading.Lock(), 0.0
        self._unmatched: deque[tuple[bool, int, Future[float]]] = deque()

    def post(self, message: native.Message, is_send: bool, link: Link) -> Future[float]:
        """The result is the time at which the message will have arrived."""
        with self._lock:
            if not self._unmatched or self._unmatched[0][0] == is_send:
                self._unmatched.append((is_send, message.data, Future()))
                return self._unmatched[-1][2]
            _, other, arrival = self._unmatched.popleft()
            begin = max(self._free_at, time.perf_counter())
            self._free_at = end = begin + message.bytes * link.seconds_per_byte
        source, destination = (message.data, other) if is_send else (other, message.data)
        ctypes.memmove(destination, source, message.bytes)
        arrival.set_result(end)
        return arrival


class Rank:
    """Has one thread, its parts of the tensors, and its end of the link."""

    def __init__(self, entry: Entry, rank: int, wires: Sequence[Wire]) -> None:
        self.link, self._rank, self._wires = Link(), rank, wires
        self._handles = itertools.count(1)
        self._held: dict[int, list[tuple[native.Message, bool]]] = {}
        self._arrivals: dict[int, list[Future[float]]] = {}
        callbacks = native.Transport(
            rank_count=RANKS,
            rank=rank,
            start=native.Start(self._start),
            wait=native.Wait(self._wait),
        )
        create = "attn_communicator_create_custom"
        handle = native.ask(ctypes.c_void_p, create, ctypes.byref(callbacks))
        self.context = Context(None, Communicator(handle, callbacks), threads=1)

        draw = np.random.default_rng(rank).standard_normal
        shapes = (entry.part(tensor, (), rank).shape for tensor in range(len(entry.types)))
        self.tensors: list[NDArray[np.float32]] = [draw(each, np.float32) for each in shapes]
        self._strides = [np.array(each.strides, np.int64) // each.itemsize for each in self.tensors]
        self._buffers = np.array(
            [
                (x.ctypes.data, strides.ctypes.data)
                for x, strides in zip(self.tensors, self._strides, strict=True)
            ]
        )
        self._entry = entry

    def call(self, link: Link) -> None:
        self.link = link
        sides = np.split(self._buffers, [self._entry.argument_count])
        buffers = (ctypes.c_void_p(side.ctypes.data) for side in sides)
        native.check(
            native.runtime().attn_call(self._entry.handle, self.context.handle, None, *buffers)
        )

    def _post(self, handle: int) -> list[Future[float]]:
        return [
            self._wires[each.peer if is_send else self._rank].post(each, is_send, self.link)
            for each, is_send in self._held.pop(handle)
        ]

    def _start(
        self, _: object, send_count: int, sends: Any, receive_count: int, receives: Any, out: Any
    ) -> None:
        out[0] = handle = next(self._handles)
        self._held[handle] = [(each, True) for each in sends[:send_count]]
        self._held[handle] += [(each, False) for each in receives[:receive_count]]
        if self.link.overlaps:
            self._arrivals[handle] = self._post(handle)

    def _wait(self, _: object, handle: int) -> None:
        arrivals = self._arrivals.pop(handle) if self.link.overlaps else self._post(handle)
        end = max(each.result() for each in arrivals)
        time.sleep(max(end - time.perf_counter(), 0))


def write_program(strategy: str, direction: str) -> str:
    def describe(name: str) -> TensorSpec:
        dims = 3 if name == "lse" else 4
        splits = ", ".join(["{}", "{}", "{cp} zigzag", "{}"][:dims])
        return TensorSpec(SHAPE[:dims], "float32", f"<@mesh, [{splits}]>")

    arguments, results = PASSES[direction]
    return write_attention(
        tensors={name: describe(name) for name in ("q", "k", "v", "out", "lse")},
        arguments=arguments,
        results=results,
        attributes=Attributes(strategies=[("cp", strategy)]),
        mesh=f"attn.mesh @mesh <cp = {RANKS}>",
    )


def time_links(entry: Entry) -> list[float]:
    """Returns medians: the seconds on a free link, and their factors with and without overlap."""
    wires = [Wire() for _ in range(RANKS)]
    ranks = [Rank(entry, rank, wires) for rank in range(RANKS)]
    with ThreadPoolExecutor(RANKS) as pool:

        def call(link: Link) -> float:
            start = time.perf_counter()
            list(pool.map(Rank.call, ranks, [link] * RANKS))
            return time.perf_counter() - start

        def take_turns() -> tuple[float, float, float]:
            # The machine's speed drifts, so the link's follows it.
            free = call(Link())
            pace = TRANSFER_SHARE * free / received
            return free, call(Link(pace)) / free, call(Link(pace, overlaps=False)) / free

        call(Link())
        expected = [each.copy() for rank in ranks for each in rank.tensors]
        received = max(Statistics.read(rank.context.handle).bytes_received for rank in ranks)
        rounds = [take_turns() for _ in range(ROUNDS)]
    found = (each for rank in ranks for each in rank.tensors)
    if not all(map(np.array_equal, found, expected)):
        raise BenchmarkError("the results depend on the link")
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def run(compiler: Compiler) -> None:
    rows = []
    for strategy, direction in itertools.product(STRATEGIES, PASSES):
        library = Library(compiler.compile(Job(write_program(strategy, direction))))
        free, slow, serial = time_links(library.entries["main"])
        verdict = "met" if slow <= 1 + TARGET_SHARE else "missed"
        added = (f"{each - 1:+.1%}" for each in (slow, serial))
        rows.append([strategy, direction, f"{1e3 * free:.0f}", *added, verdict])
    print(f"{RANKS} CPU ranks with a thread each, and f32 tensors of the shape {SHAPE}.")
    print(f"On the slow link, the transfers take {TRANSFER_SHARE:.0%} of the time on a free one.\n")
    header = ["Strategy", "Pass", "Free link, ms", "Slow link", "The same, without overlap"]
    print(format_table([*header, f"Within {TARGET_SHARE:.0%}"], rows, left=2))
