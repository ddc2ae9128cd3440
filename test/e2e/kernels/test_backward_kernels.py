"""The backward kernels, on one rank."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from harness.checks import check_backward, check_both_passes
from harness.programs import (
    ALL_DYNAMIC,
    GRADIENTS,
    MASKS,
    TILE_EDGE_LENGTHS,
    Attention,
    DynamicAttention,
)
from harness.tools import CPU, SM_80, SM_86, SM_89, SM_90, SM_90A, SM_120, VECTOR_WIDTHS


def check_each_way_to_dq(device, case, arguments=None):
    """Returns the results with atomics for dQ, and with its own kernel. The CPU has one way."""
    ways = [False, True] if device.is_gpu else [False]
    cases = [replace(case, deterministic=deterministic) for deterministic in ways]
    return [check_backward(device, each, arguments).results for each in cases]


@pytest.mark.sanitized
@pytest.mark.parametrize(("queries", "keys"), TILE_EDGE_LENGTHS)
@pytest.mark.parametrize("mask", MASKS)
def test_lengths_around_tile_edges(device, mask, queries, keys):
    check_each_way_to_dq(device, DynamicAttention(batch=2, queries=queries, keys=keys, mask=mask))


def test_both_passes_over_many_tiles_with_static_extents(device):
    case = Attention("f16", queries=640, keys=640, head_size=128, mask="causal", dlse=True)
    check_both_passes(device, case)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("element", "head_size", "value_size"),
    [("f16", 59, 59), ("bf16", 80, 80), ("bf16", 128, 128), ("bf16", 192, 128), ("f16", 256, 256)],
)
def test_head_sizes_of_each_tile_plan(device, element, head_size, value_size):
    sizes = {"head_size": head_size, "value_size": value_size}
    check_each_way_to_dq(device, DynamicAttention(element, keys=203, mask="causal", **sizes))


@pytest.mark.sanitized
@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize(
    ("element", "head_size", "value_size"),
    [
        ("f16", 1, 1),
        ("bf16", 8, 8),
        ("bf16", 160, 160),
        ("f16", 24, 250),
        ("f32", 59, 40),
        ("f32", 128, 128),
        ("f32", 256, 256),
        ("f64", 1, 8),
        ("f64", 59, 64),
        ("f64", 128, 80),
        ("f64", 256, 256),
    ],
)
def test_other_head_sizes_and_elements(device, element, head_size, value_size):
    sizes = {"queries": 101, "keys": 75, "head_size": head_size, "value_size": value_size}
    case = DynamicAttention(element, mask="causal, bottom_right", dlse=True, **sizes)
    check_backward(device, case)


@pytest.mark.devices(SM_80, SM_90A)
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_both_passes_in_wide_elements(device, element):
    check_both_passes(device, Attention(element, keys=133, head_size=40))


@pytest.mark.devices(*VECTOR_WIDTHS)
@pytest.mark.parametrize("element", ["f16", "f64"])
def test_each_vector_width(device, element):
    check_backward(device, Attention(element, head_size=59, value_size=72, mask="causal"))


@pytest.mark.devices(SM_89, SM_90, SM_120)
@pytest.mark.parametrize("head_size", [128, 256])
def test_other_chips(device, head_size):
    check_backward(device, Attention(head_size=head_size, mask="causal"))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize(("heads", "kv_heads"), [(3, 3), (6, 2), (7, 1)])
def test_head_groups(device, heads, kv_heads):
    sizes = {"heads": heads, "kv_heads": kv_heads, "queries": 70, "keys": 50, "head_size": 16}
    check_backward(device, Attention(batch=2, **sizes))


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("scale", [-0.3, 0.0, 50.0])
def test_scales(device, scale):
    case = Attention(keys=100, head_size=16, scale=scale, mask="causal, bottom_right")
    for dq, dk, _ in check_each_way_to_dq(device, case):
        assert (dq.any(), dk.any()) == (scale != 0, scale != 0)


@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_gradient_through_lse_alone(device):
    case = DynamicAttention(mask="causal", dlse=True)
    arguments = case.draw_for_backward()
    arguments["dout"][...] = 0
    for _, _, dv in check_each_way_to_dq(device, case, arguments):
        assert not dv.any()


@pytest.mark.parametrize("mask", ["", "causal"])
def test_very_negative_scores_with_a_ragged_key_tile(device, mask):
    """Past the last key a score is 0, and exp(0 - lse) is infinite unless it is masked."""
    case = DynamicAttention(keys=131, mask=mask)
    arguments = case.draw_for_backward()
    arguments["q"][..., 0] = 32
    arguments["k"][..., 0] = -32
    check_each_way_to_dq(device, case, arguments)


@pytest.mark.sanitized
def test_rows_without_keys_have_no_effect(device):
    case = DynamicAttention(queries=300, keys=40, mask="causal, bottom_right")
    arguments = case.draw_for_backward()
    arguments["dout"][:, :, :260] = 1e6
    for dq, _, _ in check_each_way_to_dq(device, case, arguments):
        assert not dq[:, :, :260].any()


@pytest.mark.sanitized
def test_keys_that_no_query_sees_have_zero_gradients(device):
    case = DynamicAttention(queries=40, keys=300, mask="causal")
    for _, dk, dv in check_each_way_to_dq(device, case):
        assert not dk[:, :, 40:].any()
        assert not dv[:, :, 40:].any()


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("dynamic", [(), ALL_DYNAMIC], ids=["static", "dynamic"])
@pytest.mark.parametrize("extent", ["batch", "queries", "keys"])
def test_empty_tensors(device, extent, dynamic):
    case = replace(Attention(dynamic=dynamic), **{extent: 0})
    for gradients in check_each_way_to_dq(device, case):
        assert not any(gradient.any() for gradient in gradients)


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize(
    "extents", [{"batch": 65_600}, {"heads": 65_600, "kv_heads": 65_600}], ids=["batches", "heads"]
)
@pytest.mark.slow
def test_more_blocks_than_a_grid_has_rows(device, extents):
    case = Attention("f16", heads=1, queries=2, keys=2, head_size=1)
    check_both_passes(device, replace(case, **extents))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize(
    "used", [*combinations(GRADIENTS, 1), *combinations(GRADIENTS, 2)], ids="-".join
)
def test_some_gradients_unused(device, used):
    check_backward(device, DynamicAttention(keys=203, gradients=used))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize(("element", "deterministic"), [("f16", True), ("f32", False)])
def test_same_bits_on_every_run(device, element, deterministic):
    case = DynamicAttention(element, heads=4, queries=300, keys=700, deterministic=deterministic)
    first, *others = (check_backward(device.reordered(seed), case).results for seed in (1, 2, 3))
    for results in others:
        assert [each.tobytes() for each in results] == [each.tobytes() for each in first]


def test_atomics_give_other_bits_in_another_order():
    """Shows that the test above would notice atomics."""
    case = DynamicAttention("f16", heads=4, queries=300, keys=700)
    first, second = (check_backward(SM_86.reordered(seed), case).results[0] for seed in (1, 2))
    assert not np.array_equal(first, second)


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_memory_is_linear_in_the_length(device, element):
    def measure(length):
        case = DynamicAttention(element, heads=4, queries=length, keys=length, head_size=16)
        return check_both_passes(device, case).per_rank("peak_bytes")[0]

    assert measure(1024) <= 4 * measure(256)
