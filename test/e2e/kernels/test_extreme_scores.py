"""Biases, sinks and softcaps that overflow or cancel in a careless softmax."""

from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from harness import reference
from harness.checks import check_all_results
from harness.expectations import expect
from harness.ir import DTYPES
from harness.programs import DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_80, SM_86, SM_90A, execute

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

Biased = partial(DynamicAttention, heads=2, kv_heads=1, keys=600, head_size=16, bias="bhqk")
IN_THIRDS = {"mesh": "x = 3", "shardings": on_qkv(split(rows="{x}"))}
# The second number decodes.
QUERIES = [70, 4]


def check_far_apart(device, case):
    """Each third of the keys has a level, and the sinks lie far above and far below them all."""
    for queries in QUERIES:
        sized = replace(case, queries=queries, sinks=True)
        for levels in [(-1, 0, 1), (1, -1, 0), (-3, -2, -3)]:
            bias, sinks = 256 * np.repeat(levels, 200), [-1024, 256 * max(levels) + 5]
            check_all_results(device, sized, sized.draw_for_backward(bias=bias, sinks=sinks))
        check_all_results(device, sized, sized.draw_for_backward(sinks=[1024, 100]))


def check_lowest_bias(device, case):
    """The lowest number is no -inf: a row of nothing else attends evenly to all of its keys."""
    lowest = ml_dtypes.finfo(DTYPES[case.element]).min
    for queries in QUERIES:
        sized = replace(case, queries=queries)
        all_low = np.arange(queries) % 3 == 1
        is_low = all_low[:, None] | (np.arange(case.keys) < 450)
        arguments = sized.draw_for_backward(bias=np.where(is_low, lowest, 0))
        program = sized.both_passes(["out", "lse"])
        out, lse, *gradients = execute(device, program, list(arguments.values())).results

        # The same problem without huge numbers, which would make the tolerances as huge.
        tame = sized.draw(bias=np.where(is_low & ~all_low[:, None], -np.inf, 0))
        tame["q"] = np.where(all_low[:, None], 0, arguments["q"])
        expected = expect(reference.forward, sized, arguments | tame)
        expected["out"].check("out", out)
        expected["lse"].check("lse", np.where(all_low, np.log(case.keys), lse))
        np.testing.assert_allclose(lse[..., all_low], lowest, rtol=4 * np.finfo(lse.dtype).eps)
        assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_parts_far_apart(device):
    check_far_apart(device, Biased())


def test_lowest_finite_bias(device):
    check_lowest_bias(device, Biased())


@pytest.mark.devices(CPU, SM_80, SM_86)
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_lowest_finite_bias_in_wide_elements(device, element):
    check_lowest_bias(device, Biased(element))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
@pytest.mark.parametrize("check", [check_far_apart, check_lowest_bias])
def test_merges_across_ranks(device, check, strategy):
    check(device, Biased("f32", strategy=strategy, **IN_THIRDS))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize(("element", "softcap"), [("f32", 1e4), ("f16", 1e20), ("bf16", 1e20)])
def test_huge_softcap(device, element, softcap):
    """A tanh that is made of exp must not lose the small quotient to cancellation."""
    check_all_results(device, Biased(element, bias="", softcap=softcap, keys=150, dynamic=()))


def test_scores_far_beyond_the_softcap(device):
    """A tanh that is made of exp must not overflow, nor bring back a masked pair at -cap."""
    case = Biased("f16", bias="", softcap=0.5, scale=8.0, mask="causal", keys=150, dynamic=())
    check_all_results(device, case)
