"""The error of a sum does not grow with its length, however it is laid out, split or spelled."""

import numpy as np
import pytest

from harness.tools import CPU, SM_86, execute
from harness.upstream import Snippet, einsum

pytestmark = pytest.mark.devices(CPU, SM_86)

ADD = "%r = arith.addf %acc, %a : !y_e"
# The body, and the factor on each term.
SPELLINGS = {
    "add": (ADD, 1),
    "subtract": ("%r = arith.subf %acc, %a : !y_e", -1),
    "twice": ("%h = arith.addf %a, %acc : !y_e; %r = arith.addf %h, %a : !y_e", 2),
    "fma": ("%two = arith.constant 2.0 : !y_e; %r = math.fma %a, %two, %acc : !y_e", 2),
}


def add_up(device, x, spec="ij->i", body=ADD, **fields):
    element = {np.float32: "f32", np.float64: "f64"}[x.dtype.type]
    types = f"x=?x?x{element} y={len(x)}x{element}"
    snippet = Snippet(types, einsum("y", spec, "x", body), lambda x: None, **fields)
    return execute(device, snippet, [x if spec == "ij->i" else x.T.copy()]).results[0]


def assert_within_roundings(actual, term, count):
    # Added one by one, the error is thousands of times this.
    np.testing.assert_allclose(actual, float(term) * count, rtol=8 * np.finfo(term.dtype).eps)


@pytest.mark.parametrize("spec", ["ij->i", "ji->i"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_and_layouts(device, spec, spelling):
    body, factor = SPELLINGS[spelling]
    x = np.full((2, 100_003 if device.is_gpu else 3_000_001), 0.1, np.float32)
    assert_within_roundings(add_up(device, x, spec, body), x[0, 0], factor * x.shape[1])


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_split_sum(dtype):
    x = np.full((2, 5_000_000), 0.1, dtype)
    actual = add_up(CPU, x, mesh="tp = 3", shardings={"x": "[{}, {tp}]"})
    assert_within_roundings(actual, x[0, 0], x.shape[1])


@pytest.mark.parametrize("spec", ["ij->i", "ji->i"])
def test_infinities_stay(device, spec):
    x = np.ones((4, 2000), np.float32)
    x[0, 3], x[1, 3], x[2, 3], x[2, 1500], x[3] = np.inf, -np.inf, np.inf, -np.inf, 1e37
    np.testing.assert_array_equal(add_up(device, x, spec), [np.inf, -np.inf, np.nan, np.inf])
