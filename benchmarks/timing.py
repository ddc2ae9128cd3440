"""Times several calls in turns, so that they share whatever drifts: clocks, heat, neighbours."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .results import Timing

Key = TypeVar("Key")
Call = Callable[[], object]

# Several times any GPU's L2, and long enough to read that the host queues the next call meanwhile.
FLUSH_BYTES = 512 * 2**20
# Idle OpenMP threads spin for some milliseconds, on the cores that the next call wants.
SETTLING_SECONDS = 0.01
MAX_CALLS_PER_TURN = 200
# Generous bounds on what a pair of events costs the host, and on a GPU's hertz.
SECONDS_TO_RECORD, FASTEST_CLOCK = 30e-6, 3e9


def start_on_cpu(call: Call) -> Callable[[], float]:
    time.sleep(SETTLING_SECONDS)
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return lambda: seconds


def make_event() -> Any:
    return torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]


def start_on_gpu(call: Call) -> Callable[[], float]:
    """Only queues the call. While the host stays ahead, its own time is not counted."""
    start, end = make_event(), make_event()
    start.record()
    call()
    end.record()

    def wait() -> float:
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return wait


def hold_gpu(seconds: float) -> None:
    torch.cuda._sleep(int(seconds * FASTEST_CLOCK))  # type: ignore[no-untyped-call]


def time_in_a_row(call: Call, count: int) -> float:
    def repeat() -> None:
        for _ in range(count):
            call()

    return start_on_gpu(repeat)() / count


@functools.cache
def get_flush(device: torch.device) -> Call:
    """It reads. After writing, the next call would pay for evicting the dirty lines."""
    return torch.ones(FLUSH_BYTES // 4, device=device).sum


@dataclass(frozen=True)
class Timer:
    device: torch.device
    turn_seconds: float = 0.03
    min_rounds: int = 3
    max_rounds: int = 7
    # Rounds beyond the minimum start only within this time.
    patience_seconds: float = 2

    def take_turn(self, call: Call, count: int, cold: bool, eager: bool) -> list[float]:
        start = start_on_cpu
        if self.device.type != "cpu":
            start = start_on_gpu
            # This one is not timed. It shows how far ahead the host has to be.
            began = time.perf_counter()
            call()
            if eager:
                return [time_in_a_row(call, count)]
            hold_gpu(count * (time.perf_counter() - began + SECONDS_TO_RECORD))
        pending = []
        for _ in range(count):
            if cold:
                get_flush(self.device)()
            pending.append(start(call))
        return [wait() for wait in pending]

    def __call__(
        self,
        calls: Mapping[Key, Call],
        cold: bool,
        eager: bool = False,
        surround: Callable[[Key], AbstractContextManager[object]] = nullcontext,
    ) -> dict[Key, Timing]:
        """Each call must have run before. If `cold`, it finds nothing of its own in the caches.

        If `eager`, the host's time counts where the GPU has to wait for it.
        """
        keys = list(calls)
        counts = dict.fromkeys(keys, 1)
        samples: dict[Key, list[float]] = {key: [] for key in keys}
        deadline = time.perf_counter() + self.patience_seconds
        for index in range(self.max_rounds):
            if index >= self.min_rounds and time.perf_counter() > deadline:
                break
            # Nobody always follows the same other.
            for key in reversed(keys) if index % 2 else keys:
                start = time.perf_counter()
                with surround(key):
                    samples[key] += self.take_turn(calls[key], counts[key], cold, eager)
                fitting = self.turn_seconds * counts[key] / (time.perf_counter() - start)
                counts[key] = min(max(1, round(fitting)), MAX_CALLS_PER_TURN)
        return {
            key: Timing(statistics.median(each), min(each), max(each), len(each))
            for key, each in samples.items()
        }
