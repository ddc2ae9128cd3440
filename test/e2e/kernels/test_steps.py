"""The sums that the steps of a ring, and dilated branches, add to in place."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_backward, check_both_passes
from harness.programs import ALL_DYNAMIC, Attention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

Steps = partial(Attention, heads=4, kv_heads=2, queries=301, keys=301)
RING = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x} zigzag")), "strategy": "ring"}
KINDS = {
    "views": Steps(mask="causal, dilated = [[280, 2], [40, 1]]", dynamic=ALL_DYNAMIC),
    "ring": Steps(mask="causal", **RING),
}
FEATURES = {
    "head-size-128": {"head_size": 128, "value_size": 128},
    "padded-columns": {"head_size": 72, "value_size": 40},
    "own-kernel-for-dq": {"head_size": 72, "deterministic": True},
    "dropout-and-scale": {"dropout": 0.25, "scale": -0.3, "passes_scale": True, "dlse": True},
    "no-scale": {"scale": 0.0},
    "mla": {"head_size": 192, "value_size": 128},
    "head-size-256": {"head_size": 256, "value_size": 256},
    "f32": {"element": "f32", "head_size": 24, "value_size": 24},
    "documents": {"segments": True},
}


def list_features():
    for index, (name, fields) in enumerate(FEATURES.items()):
        yield pytest.param(fields, id=name, marks=() if 1 <= index <= 3 else pytest.mark.slow)


@pytest.mark.parametrize("fields", list(list_features()))
@pytest.mark.parametrize("kind", KINDS)
def test_gradients(device, kind, fields):
    check_backward(device, replace(KINDS[kind], **fields))


@pytest.mark.devices(SM_86.with_multiprocessors(40), SM_90A.with_multiprocessors(40))
def test_pieces_add_to_earlier_branches(device):
    case = Steps(heads=8, kv_heads=1, queries=600, keys=600, mask="dilated = [[600, 2], [9, 1]]")
    check_backward(device, case)


@pytest.mark.devices(CPU)
@pytest.mark.parametrize(
    ("rows", "length"), [("zigzag", 96), ("zigzag", 90), ("striped 4", 90), ("weights [2, 5]", 90)]
)
@pytest.mark.parametrize("heads", ["{}", "{y}", "{y} zigzag"])
def test_views_of_a_rank_s_part(device, heads, rows, length):
    """Zigzag parts of 90 rows, and zigzag heads, are not evenly spaced."""
    shardings = on_qkv(split(heads=heads, rows=f"{{x}} {rows}"))
    case = Steps("f32", heads=12, kv_heads=6, queries=length, keys=length, head_size=8)
    case = replace(case, mask="dilated = [[64, 4]]", strategy="ring", shardings=shardings)
    check_both_passes(device, replace(case, mesh="x = 2, y = 2"))
