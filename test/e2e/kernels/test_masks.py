"""Windows and dilation on one rank, forward and backward."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness import reference
from harness.checks import check_both_passes, check_forward, check_lengths
from harness.programs import DynamicAttention
from harness.tools import (
    CPU,
    SM_86,
    SM_90A,
    compile_library,
    fail_to_execute,
)

pytestmark = pytest.mark.devices(CPU)
on_all_kernels = pytest.mark.devices(CPU, SM_86, SM_90A)

Masked = partial(DynamicAttention, heads=4, kv_heads=2, head_size=16)


@on_all_kernels
@pytest.mark.parametrize("mask", ["window = [150, 40]", "causal, bottom_right, window = [20, 0]"])
def test_windows(device, mask):
    """Some queries see no key, and some keys are seen by none. The last lengths decode."""
    case = Masked(heads=2, kv_heads=1, head_size=64, mask=mask)
    check_lengths(device, case, [(391, 391), (391, 100), (70, 330), (3, 700)])


@on_all_kernels
def test_window_with_deterministic_gradients(device):
    case = Masked(heads=1, kv_heads=1, head_size=64, mask="window = [70, 3]", deterministic=True)
    check_both_passes(device, replace(case, queries=400, keys=520, dynamic=()))


@pytest.mark.parametrize("window", [[0, 0], [5, -1], [-1, 70], [2**63 - 1, 2**62]], ids=str)
def test_extreme_windows(device, window):
    case = Masked("f32", mask=f"bottom_right, window = {window}")
    check_lengths(device, case, [(1, 1), (200, 200), (129, 63), (63, 129), (2, 300), (5, 0)])


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("window", [[0, 0], [300, 0]], ids=str)
def test_decoding_with_a_window(device, window):
    """Most pieces of the cache are empty."""
    case = Masked(queries=5, keys=5000, mask=f"bottom_right, window = {window}", dynamic=())
    check_forward(device, case)


@on_all_kernels
def test_longnet(device):
    case = Masked(head_size=64, mask="causal, dilated = [[32, 1], [200, 3]]", dlse=True)
    check_both_passes(device, replace(case, queries=270, keys=270, dynamic=()))


DILATIONS = {
    "segments-only": Masked("f32", mask="dilated = [[50, 1]]"),
    "same-branch-twice": Masked("f32", mask="dilated = [[64, 2], [64, 2]]"),
    "rate-above-segment-and-heads": Masked("f32", mask="dilated = [[3, 5]]"),
    "groups-of-three": Masked("f32", heads=9, kv_heads=3, mask="dilated = [[99, 4]]"),
    "within-a-window": Masked("f16", mask="window = [9, 4], dilated = [[70, 3]]"),
    "torchscale": Masked("f32", heads=10, mask="dilated = [[90, 4]], torchscale_offsets"),
}


@pytest.mark.parametrize("case", DILATIONS.values(), ids=DILATIONS)
def test_dilation(device, case):
    check_lengths(device, replace(case, batch=2), [(0, 0), (1, 1), (150, 150)])


@pytest.mark.parametrize("mask", ["causal, window = [128, 0]", "dilated = [[1024, 4]]"])
def test_work_follows_the_pairs(device, mask):
    case = Masked(heads=1, kv_heads=1, queries=2048, keys=2048, mask=mask)
    pairs = np.count_nonzero(reference.pair_counts(case))
    [scores] = check_forward(device, case).per_rank("scores_computed")
    assert pairs <= scores < 2 * pairs


def test_dilation_needs_equal_lengths():
    case = replace(DILATIONS["segments-only"], queries=10, keys=11)
    library = compile_library(case.both_passes().ir, CPU.target)
    error = fail_to_execute(CPU, library, case.draw_for_backward().values(), 4)
    assert "the key length under a dilated mask is 11, but must be 10" in error
