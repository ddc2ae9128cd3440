"""Reads which pairs dropout keeps off one rank on the CPU. Every other run must keep the same."""

import functools
from dataclasses import replace

import numpy as np

from harness.programs import DynamicAttention
from harness.tools import CPU, execute

PROBE = DynamicAttention("f32", head_size=1, value_size=256)


@functools.lru_cache(maxsize=4)
def read_kept(rate, seed, shape):
    """Returns [B, H, Sq, Sk]. With Q = 0, and columns of an identity as V, `out` shows weights."""
    batch, heads, queries, keys = shape
    case = replace(PROBE, batch=batch, heads=heads, queries=queries, keys=keys, dropout=rate)
    program, kept = case.forward(), np.empty(shape, bool)
    for first in range(0, keys, case.value_size):
        arguments = case.draw(q=0, k=0, v=np.eye(keys, case.value_size, -first), seed=seed)
        out, _ = execute(CPU, program, list(arguments.values()), quietly=True).results
        kept[..., first : first + case.value_size] = out[..., : keys - first] != 0
    return kept


def with_kept_pairs(case, arguments):
    """Adds what the reference needs for dropout."""
    if not case.dropout or "kept" in arguments:
        return arguments
    shape = (case.batch, case.heads, case.queries, case.keys)
    return arguments | {"kept": read_kept(case.dropout, int(arguments["seed"]), shape)}
