"""Operands with unusual strides, which a tensor map cannot always describe."""

from dataclasses import replace

import numpy as np
import pytest

from harness.caller import call
from harness.expectations import expect_both_passes
from harness.programs import DynamicAttention
from harness.tools import CPU, SM_86, SM_90A

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

CASE = DynamicAttention(batch=2, heads=4, kv_heads=2, queries=70, keys=140, mask="causal")
DECODING = replace(CASE, queries=3, keys=300, mask="")
BATCH, HEAD, ROW, FEATURE = range(4)


def broadcast(dimension):
    return lambda array: np.broadcast_to(array.take([0], dimension), array.shape)


def reverse(dimension):
    return lambda array: np.flip(array.copy(), dimension)


def put_rows_before_heads(array):
    return array.swapaxes(HEAD, ROW).copy().swapaxes(HEAD, ROW)


def surround_with_nan(array):
    """As in a cache that is not full. A copy that overhangs the view must not read on."""
    inside = tuple(slice(8, -8) if dimension >= ROW else slice(None) for dimension in range(4))
    memory = np.full(np.add(array.shape, [0, 0, 16, 16]), np.nan, array.dtype)
    memory[inside] = array
    return memory[inside]


WRITABLE_LAYOUTS = {
    "rows-before-heads": put_rows_before_heads,
    "among-nans": surround_with_nan,
    "reversed-batch": reverse(BATCH),
    "reversed-heads": reverse(HEAD),
    "reversed-rows": reverse(ROW),
    "reversed-features": reverse(FEATURE),
}
LAYOUTS = WRITABLE_LAYOUTS | {
    "broadcast-batch": broadcast(BATCH),
    "broadcast-heads": broadcast(HEAD),
    "broadcast-rows": broadcast(ROW),
    "broadcast-features": broadcast(FEATURE),
}


def check_views(device, case, program, layout, names):
    """Lays out the named tensors, and returns the bytes of workspace."""
    tensors = case.draw(["q", "k", "v", "dout", "out", "dq", "dk", "dv"])
    tensors |= {name: LAYOUTS[layout](tensors[name]) for name in names}
    expectations = expect_both_passes(case, tensors)
    results, workspace = call(device, case, program, tensors)
    for name, actual in results.items():
        expectations[name].check(name, actual)
    return workspace


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("names", [["q", "v"], ["k", "dout"]], ids="-".join)
def test_arguments(device, names, layout):
    check_views(device, CASE, CASE.both_passes(), layout, names)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_results(device, layout):
    check_views(device, CASE, CASE.both_passes(), layout, ["out", "dq", "dk", "dv"])


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_decoding(device, layout):
    check_views(device, DECODING, DECODING.forward(), layout, ["q", "v"])


@pytest.mark.parametrize(
    "layout", ["rows-before-heads", "among-nans", "broadcast-batch", "broadcast-heads"]
)
def test_usual_views_are_not_copied(device, layout):
    dense, strided = (
        check_views(device, CASE, CASE.both_passes(), layout, names)
        for names in ([], ["q", "k", "v", "dout"])
    )
    assert strided == dense
