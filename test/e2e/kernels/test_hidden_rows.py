"""Rows that a finite bias hides entirely have exact gradients, although `lse` is coarse there."""

from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from harness.checks import check_backward, check_program, count_by_kernel, decompose
from harness.expectations import expect_both_passes
from harness.ir import DTYPES
from harness.programs import STRATEGIES, Attention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A

Biased = partial(
    Attention, queries=140, keys=150, head_size=16, bias="bhqk", dlse=True, mask="window = [90, 70]"
)


def list_fills(case):
    """The last is far above zero, which loses the sum just as well."""
    lowest = float(ml_dtypes.finfo(DTYPES[case.element]).min)
    fills = [lowest, -1e4, max(-1e9, lowest), -300, 2e4]
    return np.array(fills).astype(DTYPES[case.element]).astype(np.float64)


def check_hidden_rows(device, case, levels, lower=lambda program: program, by_region=False):
    """`levels` is added to whole rows, and broadcasts to [B, H, Sq, 1].

    Huge numbers would make the tolerances as huge. So the reference gets what is left of each
    score after rounding, less the level. Q and K lie on a grid, so that scores round alike in both.
    """
    arguments = case.draw_for_backward()
    for name in "qk":
        arguments[name] = (np.round(arguments[name] * 4) / 4).astype(arguments[name].dtype)
    q, k = (arguments[name].astype(np.float64) for name in "qk")
    scores = q @ np.repeat(k, case.heads // case.kv_heads, axis=1).mT / 4
    bias = np.broadcast_to(levels, case.shape_of("bias"))
    rounded = (scores + bias).astype(DTYPES[case.score_element]).astype(np.float64)
    tame = arguments | {"bias": rounded - levels - scores, "sinks": np.zeros(case.heads)}
    expectations = expect_both_passes(case, tame, device)

    arguments["bias"] = bias.astype(DTYPES[case.element])
    if case.sinks:
        arguments["sinks"] = levels.ravel().astype(np.float32)
    if by_region:
        arguments["levels"] = levels.ravel().astype(np.float32)
        captures = {"levels": arguments["levels"]}
        case = replace(case, bias="", score=lambda s, i, levels: s + levels[i], captures=captures)
    return check_program(device, lower(case.both_passes()), arguments, expectations)


def by_row(case):
    """Every third row is hidden, by each fill in turn, but none beyond the first tiles."""
    levels = np.zeros((case.queries, 1))
    levels[:100:3, 0] = np.resize(list_fills(case), len(levels[:100:3]))
    return levels


def check_with_sinks(device, case, **options):
    """Each head has one level, which its sink shares."""
    case = replace(case, heads=6, kv_heads=2, sinks=True)
    check_hidden_rows(device, case, np.append(list_fills(case), 0)[:, None, None], **options)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("chip", [CPU, SM_86, SM_90A], ids=lambda chip: chip.target)
def test_hidden_by_a_bias(chip, element):
    case = Biased(element)
    check_hidden_rows(chip, case, by_row(case))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("element", ["f16", "f64"])
def test_other_elements(device, element):
    case = Biased(element, segments=True, dropout=0.25, dynamic=("queries", "keys"))
    check_hidden_rows(device, case, by_row(case))


@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_hidden_by_a_region(device):
    case = Biased(deterministic=True)
    check_hidden_rows(device, case, by_row(case), by_region=True)


@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_sinks_among_the_hidden(device):
    check_with_sinks(device, Biased(queries=40, keys=70))


def in_thirds(strategy, **fields):
    shardings = on_qkv(split(rows="{x} zigzag"))
    return Biased("f32", mesh="x = 3", shardings=shardings, strategy=strategy, **fields)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy(strategy):
    check_with_sinks(CPU, in_thirds(strategy))


def test_dilated_branches_around_a_ring():
    check_with_sinks(CPU, in_thirds("ring", keys=140, mask="dilated = [[32, 1], [128, 2]]"))


@pytest.mark.parametrize("strategy", ["", "ring", "split_kv"])
def test_decomposed(strategy):
    case = in_thirds(strategy) if strategy else Biased("f32")
    check_with_sinks(CPU, replace(case, queries=19, keys=27), lower=decompose)


def test_other_rows_cost_no_product():
    kernels = count_by_kernel(check_backward, SM_86, Biased(gradients=("dv",)))
    assert kernels["attention_weight_sums"]["tensor_core_operations"] == 0
    assert kernels["attention_backward_keys"]["tensor_core_operations"] > 0
