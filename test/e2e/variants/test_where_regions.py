"""Random integer `where` regions against brute force, since tiles are judged by intervals."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from harness import reference
from harness.checks import check_lengths
from harness.programs import ALL_DYNAMIC, LAYOUTS, Attention, on_qkv, split
from harness.random_regions import draw_where
from harness.regions import choose
from harness.tools import CPU, SM_86, SM_90A, execute


def with_a_region_for_each_head(random, case):
    shape = (case.batch, case.heads, case.queries, case.keys)
    regions = [draw_where(random, shape) for _ in range(case.heads)]
    return replace(case, where=lambda b, h, i, j: choose(h, [f(b, h, i, j) for f in regions]))


@pytest.mark.devices(CPU)
def test_forward(device, seed):
    """With Q = 0, lse counts each query's keys, and `out` is the mean of their positions."""
    random = Random(f"where {seed}")
    case = Attention("f32", batch=2, heads=8, kv_heads=8, queries=400, keys=450, head_size=1)
    case = replace(case, dynamic=random.choice([(), ALL_DYNAMIC]))
    if random.random() < 0.3:
        shardings = on_qkv(split(rows=f"{{x}} {random.choice(LAYOUTS)}"))
        case = replace(case, mesh="x = 3", shardings=shardings, strategy="all_gather")
    case = with_a_region_for_each_head(random, case)

    positions = np.arange(case.keys)[:, None]
    arguments = case.draw(q=0, v=positions)
    out, lse = execute(device, case.forward(), list(arguments.values())).results
    shown = reference.final_counts(case, arguments)
    np.testing.assert_array_equal(np.exp(lse).round(), shown.sum(axis=-1))
    np.testing.assert_array_equal((out * shown.sum(-1, keepdims=True)).round(), shown @ positions)


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("number", range(2))
def test_both_passes_and_decoding(device, number):
    case = Attention("f16", heads=6, kv_heads=2, queries=300, keys=400, head_size=16)
    case = replace(case, dynamic=ALL_DYNAMIC, deterministic=number == 1)
    case = with_a_region_for_each_head(Random(f"{device.target} where {number}"), case)
    check_lengths(device, case, [(300, 400), (7, 700)])
