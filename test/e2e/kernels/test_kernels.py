"""The forward kernels, on one rank. Extents are dynamic, so that cases share a library."""

from dataclasses import replace

import numpy as np
import pytest

from harness.checks import check_forward
from harness.ir import DTYPES
from harness.programs import ALL_DYNAMIC, MASKS, TILE_EDGE_LENGTHS, Attention, DynamicAttention
from harness.tools import CPU, SM_80, SM_86, SM_89, SM_90, SM_90A, SM_120, VECTOR_WIDTHS


@pytest.mark.sanitized
@pytest.mark.parametrize(("queries", "keys"), TILE_EDGE_LENGTHS)
@pytest.mark.parametrize("mask", MASKS)
def test_lengths_around_tile_edges(device, mask, queries, keys):
    check_forward(device, DynamicAttention(batch=2, queries=queries, keys=keys, mask=mask))


@pytest.mark.parametrize("mask", ["", "causal"])
@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_many_tiles_with_static_extents(device, element, mask):
    check_forward(device, Attention(element, queries=640, keys=640, head_size=128, mask=mask))


@pytest.mark.devices(CPU, SM_86)
def test_bottom_right_alone_masks_nothing(device):
    check_forward(device, Attention(queries=70, keys=40, mask="bottom_right"))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("element", "head_size", "value_size"),
    [
        ("f16", 1, 1),
        ("bf16", 8, 8),
        ("f16", 59, 59),
        ("bf16", 80, 80),
        ("f16", 96, 96),
        ("bf16", 128, 128),
        ("bf16", 160, 160),
        ("bf16", 192, 128),
        ("f16", 24, 250),
        ("f16", 256, 256),
    ],
)
def test_head_sizes(device, element, head_size, value_size):
    sizes = {"head_size": head_size, "value_size": value_size}
    check_forward(device, DynamicAttention(element, keys=203, mask="causal", **sizes))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize(("heads", "kv_heads"), [(1, 1), (3, 3), (6, 2), (7, 1)])
def test_head_groups(device, heads, kv_heads):
    check_forward(device, Attention(batch=2, heads=heads, kv_heads=kv_heads, queries=40, keys=50))


@pytest.mark.devices(CPU, SM_80, SM_86)
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("head_size", "value_size"), [(64, 64), (59, 130)])
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_wide_elements(device, element, head_size, value_size, mask):
    sizes = {"head_size": head_size, "value_size": value_size}
    check_forward(device, Attention(element, queries=170, keys=133, mask=mask, **sizes))


@pytest.mark.devices(*VECTOR_WIDTHS)
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_each_vector_width(device, element):
    check_forward(device, Attention(element, head_size=59, value_size=72, mask="causal"))


@pytest.mark.devices(SM_89, SM_90, SM_120)
@pytest.mark.parametrize("head_size", [64, 128, 256])
def test_other_chips(device, head_size):
    check_forward(device, Attention(head_size=head_size, mask="causal"))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("scale", [-0.3, 0.0, 1e-30, 1.0, 50.0])
def test_scales(device, scale):
    check_forward(device, Attention(keys=100, scale=scale, mask="causal, bottom_right"))


@pytest.mark.parametrize("sign", [1, -1])
def test_huge_scores_that_are_all_alike(device, sign):
    """Every score is about 8192 or -8192, so exp needs the maximum taken off, whatever it is."""
    case = DynamicAttention(mask="causal")
    arguments = case.draw()
    arguments["q"][..., 0] = 256
    arguments["k"][..., 0] = 256 * sign
    check_forward(device, case, arguments)


@pytest.mark.parametrize(("element", "factor"), [("f16", 2.0**12), ("bf16", 2.0**50)])
def test_scores_beyond_the_range_of_exp_pick_one_value(device, element, factor):
    case = DynamicAttention(element, heads=1, head_size=128, mask="causal")
    k, v = case.draw(["k", "v"]).values()
    k = (k * factor).astype(DTYPES[element])
    # A query that equals its own key scores far higher with it than with any other.
    out, _ = check_forward(device, case, {"q": k, "k": k, "v": v}).results
    np.testing.assert_array_equal(out, v.astype(out.dtype))


def test_maximum_that_grows_in_every_tile(device):
    case = DynamicAttention(keys=600)
    arguments = case.draw()
    arguments["q"][..., 0] = 8
    arguments["k"][..., 0] = np.linspace(0, 40, case.keys)
    check_forward(device, case, arguments)


@pytest.mark.sanitized
@pytest.mark.parametrize(("queries", "keys"), [(300, 40), (10, 0)])
def test_rows_without_keys_are_exactly_zero(device, queries, keys):
    case = DynamicAttention(queries=queries, keys=keys, mask="causal, bottom_right")
    out, lse = check_forward(device, case).results
    assert not out[:, :, : queries - keys].any()
    assert np.isneginf(lse[:, :, : queries - keys]).all()


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("dynamic", [(), ALL_DYNAMIC], ids=["static", "dynamic"])
@pytest.mark.parametrize("extent", ["batch", "queries", "keys"])
def test_empty_tensors(device, extent, dynamic):
    check_forward(device, replace(Attention(dynamic=dynamic), **{extent: 0}))


@pytest.mark.devices(CPU)
def test_causal_mask_skips_empty_tiles(device):
    case = DynamicAttention(heads=1, queries=2048, keys=2048, head_size=16, mask="causal")
    [scores] = check_forward(device, case).per_rank("scores_computed")
    assert 0.5 < scores / 2048**2 < 0.6
