"""What only the CPU's kernels do: vectors of each width, and sums that threads add to in turn."""

import math
import os
from dataclasses import replace

import numpy as np
import pytest

from harness.checks import check_backward, check_both_passes, check_forward
from harness.ir import Program
from harness.programs import Attention, DynamicAttention
from harness.tools import CPU, VECTOR_WIDTHS, execute


@pytest.mark.devices(*VECTOR_WIDTHS)
def test_ragged_sums_of_dq_over_several_blocks(device):
    """Five K/V heads are one more than are interleaved."""
    sizes = {"heads": 10, "kv_heads": 5, "queries": 150, "keys": 290, "head_size": 83}
    check_both_passes(device, Attention("f32", value_size=5, mask="causal, bottom_right", **sizes))


@pytest.mark.devices(*VECTOR_WIDTHS)
@pytest.mark.parametrize("keys", [39, 701], ids=["whole", "cut"])
@pytest.mark.parametrize(("queries", "head_size"), [(7, 59), (1, 107), (2, 96)])
def test_decoding(device, queries, head_size, keys):
    sizes = {"heads": 6, "kv_heads": 2, "queries": queries, "keys": keys, "head_size": head_size}
    check_forward(device, Attention(mask="causal, bottom_right", **sizes))


@pytest.mark.devices(*VECTOR_WIDTHS)
def test_erf_is_within_two_units_in_the_last_place(device):
    sizes = np.concatenate([np.linspace(0, 5, 50_001), np.geomspace(1e-37, 1e38, 999), [np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    types = dict.fromkeys("xy", "tensor<?xf32>")
    program = Program(types, ["x"], ["%y = math.erf %x : tensor<?xf32>"], ["y"])
    (y,) = execute(device, program, [x]).results
    np.testing.assert_array_max_ulp(y[:-1], np.float32([math.erf(each) for each in x[:-1]]), 2)
    assert np.isnan(y[-1])


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("mask", ["", "causal"])
def test_gradients_have_the_same_bits_on_one_core(device, mask):
    case = Attention("f32", heads=2, kv_heads=1, queries=900, keys=900, head_size=16, mask=mask)
    one_core = replace(device, launcher=("taskset", "-c", str(min(os.sched_getaffinity(0)))))
    together, alone = (check_backward(each, case).results for each in (device, one_core))
    assert [each.tobytes() for each in together] == [each.tobytes() for each in alone]


@pytest.mark.devices(*VECTOR_WIDTHS)
def test_nan_reaches_only_the_rows_that_see_it(device):
    case = DynamicAttention("f32", heads=1, queries=200, keys=200, head_size=16, mask="causal")
    q, k, v = case.draw().values()
    q[0, 0, 20, 3] = k[0, 0, 150, 5] = np.nan
    out, lse = execute(device, case.forward(), [q, k, v]).results
    expected = (np.arange(200) == 20) | (np.arange(200) >= 150)
    np.testing.assert_array_equal(np.isnan(lse[0, 0]), expected)
    np.testing.assert_array_equal(np.isnan(out[0, 0]).all(axis=-1), expected)
    assert np.isfinite(out[0, 0, ~expected]).all()


@pytest.mark.devices(*VECTOR_WIDTHS)
def test_weights_have_the_precision_of_f32(device):
    """With the scores 0 and x in base 2, the second key's share is 1 / (1 + 2^-x)."""
    x = np.linspace(-100, 0, 4001, dtype=np.float32)
    case = Attention("f32", heads=1, queries=x.size, keys=2, head_size=1, scale=float(np.log(2)))
    keys = np.float32([0, 1]).reshape(1, 1, 2, 1)
    out, _ = execute(device, case.forward(), [x.reshape(1, 1, -1, 1), keys, keys]).results
    exact = 1 / (1 + np.exp2(-x.astype(np.float64)))
    np.testing.assert_allclose(out.ravel(), exact, rtol=3 * np.finfo(np.float32).eps)
