"""Clauses, softcap, dropout and regions: alone and together, on each kernel and strategy."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import (
    check_all_results,
    check_backward,
    check_forward,
    check_lengths,
    count_by_kernel,
)
from harness.programs import ALL_DYNAMIC, DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A
from harness.variants import ALL_FEATURES, FEATURES

pytestmark = pytest.mark.devices(CPU)
on_all_kernels = pytest.mark.devices(CPU, SM_86, SM_90A)

Grouped = partial(DynamicAttention, batch=2, heads=4, kv_heads=2, head_size=16)
Everything = partial(Grouped, **ALL_FEATURES)
# Three ranks cut a group of heads.
Split = partial(Everything, "f32", head_size=8, value_size=5, mesh="x = 3")

# Queries and keys. The first have whole tiles, and rows of a bias that are not aligned.
TILED, ALIGNED, DECODING = (281, 301), (64, 144), (5, 600)


@pytest.mark.sanitized
@on_all_kernels
@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature(device, feature):
    check_lengths(device, Grouped(**FEATURES[feature]), [TILED, ALIGNED, DECODING])


@pytest.mark.sanitized
@on_all_kernels
def test_all_features(device):
    lengths = [TILED, DECODING, (16, 129), (1, 2100), (1, 1), (0, 9), (9, 0)]
    check_lengths(device, Everything(head_size=64), lengths)


@pytest.mark.devices(SM_86, SM_90A)
def test_all_features_with_wide_heads_and_deterministic_gradients(device):
    sizes = {"batch": 1, "queries": 201, "keys": 290, "head_size": 256, "dynamic": ()}
    check_all_results(device, Everything("f16", deterministic=True, **sizes))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.slow
def test_all_features_in_f64(device):
    check_lengths(device, Everything("f64"), [(90, 150), DECODING])


def test_all_features_decode():
    """Shows that the tests above reach the decoding kernel."""
    case = Everything(queries=DECODING[0], keys=DECODING[1], dynamic=())
    assert "attention_decode" in count_by_kernel(check_forward, SM_86, case)


@pytest.mark.parametrize(
    ("strategy", "layout"),
    [
        ("all_gather", "striped"),
        ("ring", "zigzag"),
        ("all_to_all", "weights [3, 0, 2]"),
        ("split_kv", "striped 3"),
    ],
)
def test_all_features_under_each_strategy(device, strategy, layout):
    case = Split(strategy=strategy, shardings=on_qkv(split(rows=f"{{x}} {layout}")))
    check_lengths(device, case, [(131, 170), (2, 600), (2, 2), (9, 0)])


@pytest.mark.devices(SM_86, SM_90A)
def test_all_features_around_a_ring_of_gpus(device):
    shardings = on_qkv(split(rows="{x} zigzag"))
    case = Everything(mesh="x = 3", shardings=shardings, strategy="ring", dynamic=())
    check_all_results(device, replace(case, queries=200, keys=290))


def test_all_features_with_two_strategies_and_a_split_batch(device):
    shardings = on_qkv(split(batch="{z}", rows="{x, y} zigzag"))
    sharded = {"mesh": "x = 3, y = 2, z = 3", "shardings": shardings, "dynamic": ()}
    check_all_results(device, Split(strategy="x = ring, y = all_to_all", **sharded))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.slow
def test_all_features_with_dilation(device):
    """Both branches hold some pairs, whose dbias adds up. The sink still counts once."""
    case = Everything(mask="causal, bottom_right, dilated = [[40, 1], [150, 3]]", dynamic=())
    check_all_results(device, case)


# Each dimension is broadcast with and without each other one.
BROADCASTS = [("111k", "bhq1"), ("1hq1", "b11k"), ("b1q1", "1h1k"), ("bh11", "11qk")]


@pytest.mark.parametrize(("bias", "allow"), [*BROADCASTS, ("1hqk", "1111"), ("1111", "b1qk")])
def test_broadcasts_are_summed_across_ranks(device, bias, allow):
    """Through lse, a bias that is the same for all keys has a gradient too."""
    shardings = on_qkv(split(batch="{z}", heads="{y}", rows="{x} zigzag"))
    sharded = {"mesh": "x = 2, y = 2, z = 2", "shardings": shardings, "strategy": "ring"}
    case = Grouped("f32", batch=3, bias=bias, allow=allow, dlse=True, dynamic=(), **sharded)
    check_backward(device, replace(case, mask="causal", gradients=("dbias",)))


@pytest.mark.devices(SM_86, SM_90A)
@pytest.mark.parametrize(("bias", "allow"), [*BROADCASTS[:2], ("1hqk", "b1qk")])
def test_broadcasts_on_gpus(device, bias, allow):
    case = Grouped(bias=bias, allow=allow, mask="causal", dlse=True, dynamic=())
    check_all_results(device, case)


def test_operands_of_clauses_in_other_layouts(device):
    shardings = on_qkv(split(rows="{x} zigzag")) | {
        "bias": "[{}, {}, {}, {x} striped]",
        "dbias": "[{}, {x}, {}, {}]",
        "allow": "[{x}, {}, {}, {}]",
        "query_ids": "[{}, {x}]",
        "key_ids": "[{}, {x} weights [0, 1, 2]]",
        "key_lengths": "[{x}]",
        "sinks": "[{x} striped]",
        "dsinks": "[{x}]",
    }
    case = Split(shardings=shardings, strategy="ring", dynamic=(*ALL_DYNAMIC, "slopes"))
    check_all_results(device, case)


@on_all_kernels
def test_dbias_and_dsinks_have_the_same_bits_on_every_run(device):
    case = Grouped("f16", bias="111k", sinks=True, gradients=("dsinks", "dbias"), queries=300)
    first, second = (check_backward(device.reordered(seed), case).results for seed in (1, 2))
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]
