"""Times a cached call of attnc.torch on the host, with tensors so small that little else counts."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

import attnc.torch

from . import BenchmarkError
from .tables import format_table

TARGET_MICROSECONDS = 10
SHAPE = 1, 2, 2, 16
ROUNDS = 25
# Few enough that a GPU's queue takes them all without waiting.
CALLS_PER_TURN = 100

Call = Callable[[], object]


def list_cases(device: str) -> dict[str, Callable[[Callable[..., Any]], Call]]:
    """Each case binds its arguments to an attention function."""
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    inputs = [torch.randn(SHAPE, dtype=dtype, device=device) for _ in range(3)]
    leaves = [x.clone().requires_grad_() for x in inputs]
    mask = torch.ones(SHAPE[2], SHAPE[2], dtype=torch.bool, device=device)
    return {
        "causal": lambda attend: partial(attend, *inputs, is_causal=True),
        "causal, for autograd": lambda attend: partial(attend, *leaves, is_causal=True),
        "boolean mask": lambda attend: partial(attend, *inputs, mask),
        "scale and groups": lambda attend: partial(attend, *inputs, scale=0.1, enable_gqa=True),
    }


def time_on_host(calls: Mapping[str, Call], device: str) -> dict[str, float]:
    """Returns median microseconds. The calls take turns, and their first turn is not counted."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(CALLS_PER_TURN):
                call()
            samples[name].append((time.perf_counter() - start) / CALLS_PER_TURN * 1e6)
            if device == "cuda":
                torch.cuda.synchronize()
    return {name: statistics.median(each[1:]) for name, each in samples.items()}


def run(device: str | None) -> None:
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if device == "cuda" and not torch.cuda.is_available():
        raise BenchmarkError("PyTorch finds no GPU")
    # Waking other threads is part of the work on a real size, and not of the call.
    torch.set_num_threads(1)
    functions: dict[str, Callable[..., Any]] = {
        "attnc": attnc.torch.scaled_dot_product_attention,
        "PyTorch": torch.nn.functional.scaled_dot_product_attention,
    }
    rows = []
    for case, bind in list_cases(device).items():
        calls = {name: bind(function) for name, function in functions.items()}
        ours, theirs = time_on_host(calls, device).values()
        verdict = "met" if ours - theirs < TARGET_MICROSECONDS else "missed"
        rows.append([case, *(f"{each:.1f}" for each in (ours, theirs, ours - theirs)), verdict])
    print(f"Microseconds of the host for one call on {device}, with the shape {SHAPE}\n")
    print(format_table(["Case", *functions, "Added", f"Under {TARGET_MICROSECONDS}"], rows))
