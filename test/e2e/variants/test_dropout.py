"""Dropout's pattern is random, and depends only on the seed and on global positions.

Every check of a case with dropout holds it to the pattern of one rank on the CPU.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest

from harness.arguments import SEED
from harness.checks import check_all_results, check_forward, check_lengths
from harness.dropout import read_kept
from harness.programs import DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_80, SM_86, SM_90A, VECTOR_WIDTHS

RATE = 0.25
SHAPE = (4, 4, 512, 512)
# A sound generator exceeds this somewhere below with a chance under 1 in 10,000.
MOST_DEVIATIONS = 5.5

Dropped = partial(DynamicAttention, batch=2, heads=4, kv_heads=2, head_size=16, dropout=RATE)


def read_noise(rate=RATE, seed=SEED, shape=SHAPE):
    """The pattern, with mean 0 and variance 1 if it has its rate."""
    return (read_kept(rate, seed, shape) - np.float32(1 - rate)) / (rate * (1 - rate)) ** 0.5


def assert_unbiased(noise, axes=None):
    sums = noise.sum(axis=axes, dtype=np.float64)
    assert np.abs(sums).max() < MOST_DEVIATIONS * (noise.size / sums.size) ** 0.5


@pytest.fixture(scope="module")
def noise():
    return read_noise()


@pytest.mark.parametrize("rate", [0.002, 0.1, 0.5, 0.99])
def test_rate(rate):
    """A threshold of eight bits would miss all but 0.5."""
    assert_unbiased(read_noise(rate))


@pytest.mark.parametrize("axis", range(4))
def test_rate_at_each_position(noise, axis):
    assert_unbiased(noise, tuple(each for each in range(4) if each != axis))


@pytest.mark.parametrize("axis", range(4))
def test_no_correlation_along_an_axis(noise, axis):
    along = np.moveaxis(noise, axis, 0)
    for distance in [1, 2, 3, 4, 8, 16, 32, 64, 128, 256]:
        if distance < len(along):
            assert_unbiased(along[distance:] * along[:-distance])


@pytest.mark.parametrize(("first", "second"), list(combinations(range(4), 2)))
def test_no_two_axes_are_interchangeable(noise, first, second):
    """As they would be if the counter were the sum or the xor of the indices."""
    plane = np.moveaxis(noise, (first, second), (0, 1))
    assert_unbiased(plane[1:, :-1] * plane[:-1, 1:])
    assert_unbiased(plane[1:, 1:] * plane[:-1, :-1])
    rows, columns = np.triu_indices(min(plane.shape[:2]), 1)
    assert_unbiased(plane[rows, columns] * plane[columns, rows])


@pytest.mark.parametrize("side", [1, 8])
@pytest.mark.parametrize("rate", [RATE, 0.5])
def test_no_correlation_among_the_corners_of_a_square(rate, side):
    """A row's number xor a column's would pass every test of two pairs."""
    noise = read_noise(rate)
    ends = (slice(side, None), slice(-side))
    corners = [noise[..., rows, columns] for rows in ends for columns in ends]
    for count in (2, 3, 4):
        for chosen in combinations(corners, count):
            product = np.prod(chosen, axis=0)
            # The four pairs of one draw may be any of these squares.
            for row, column in np.ndindex(2, 2):
                assert_unbiased(product[..., row::2, column::2])


@pytest.mark.parametrize("seeds", [(0, 1), (1, 2), (SEED, SEED + 1), (0, 2**32), (0, -(2**63))])
def test_no_correlation_between_seeds(seeds):
    first, second = (read_noise(seed=each, shape=(2, 4, 256, 256)) for each in seeds)
    assert_unbiased(first)
    assert_unbiased(first * second)
    # Nor is one pattern the other moved along an axis.
    for axis in range(4):
        for distance in (-2, -1, 1, 2):
            assert_unbiased(first * np.roll(second, distance, axis))


def test_pattern_ignores_the_extents():
    part = read_kept(RATE, SEED, (2, 3, 101, 77))
    np.testing.assert_array_equal(part, read_kept(RATE, SEED, SHAPE)[:2, :3, :101, :77])


@pytest.mark.devices(*VECTOR_WIDTHS, SM_80)
def test_other_targets(device):
    check_forward(device, Dropped("f16", dynamic=()))


@pytest.mark.devices(SM_86, SM_90A)
def test_forced_plans(device):
    options = ["--decoding-plan=32,64,2"]
    # Blackwell's other kernels have fixed tiles.
    if device.target != "sm_100a":
        options.append("--plan=192,48,12" if device.target == "sm_90a" else "--plan=32,48,2")
    check_lengths(device.compiled_with(*options), Dropped(), [(230, 150), (11, 300)])


@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_neighbours_on_a_rank_that_are_not_neighbours_globally(device):
    """Blocks of three start at odd positions, and part the pairs that might share a draw."""
    shardings = on_qkv(split(heads="{y} striped", rows="{x} striped 3"))
    case = Dropped(mesh="x = 2, y = 2", shardings=shardings, strategy="ring", dynamic=())
    check_all_results(device, case)


@pytest.mark.devices(CPU)
def test_rate_of_zero_keeps_everything(device):
    case = Dropped("f32", dynamic=())
    kept, plain = (check_forward(device, replace(case, dropout=rate)) for rate in (0.0, None))
    np.testing.assert_array_equal(kept.results[0], plain.results[0])
