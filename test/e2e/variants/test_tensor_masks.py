"""Masks and biases that are tensors: packed into bits, skipped by tiles, and read in bulk."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness.caller import call
from harness.checks import check_all_results, check_program, decompose
from harness.expectations import expect_both_passes
from harness.programs import GRADIENTS, DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A

pytestmark = pytest.mark.devices(SM_86, SM_90A)

Masked = partial(DynamicAttention, batch=2, heads=2, queries=391, keys=300, head_size=16)
SHAPES = ["bhqk", "b1qk", "1hq1", "b11k", "1111"]


def draw_blocks(shape):
    """Tiles come out empty, full and mixed, and differ between heads and batch entries."""
    random = np.random.default_rng(1)
    allowed = np.ones(shape, bool)
    for matrix in allowed.reshape(-1, *shape[2:]):
        rows, columns = (random.integers(size // 3, size + 1) for size in matrix.shape)
        matrix[:rows, columns:] = matrix[rows:, : columns // 2] = False
    return allowed


@pytest.mark.sanitized
@pytest.mark.parametrize("mask", ["", "causal"])
@pytest.mark.parametrize("shape", SHAPES)
def test_empty_full_and_mixed_tiles(device, shape, mask):
    case = Masked(allow=shape, mask=mask)
    arguments = case.draw_for_backward(allow=draw_blocks(case.shape_of("allow")))
    check_all_results(device, case, arguments)


@pytest.mark.parametrize("wide_bias", [False, True], ids=["narrow", "f32"])
@pytest.mark.parametrize("shape", ["b1qk", "b11k"])
@pytest.mark.parametrize("queries", [391, 3])
def test_a_shared_bias_that_empties_tiles(device, queries, shape, wide_bias):
    case = Masked(queries=queries, keys=700, bias=shape, wide_bias=wide_bias)
    bias = case.draw()["bias"].copy()
    bias[0, :, :, 130:] = bias[1, :, :260, :520] = -np.inf
    bias[0, :, -1, 699] = 0
    check_all_results(device, case, case.draw_for_backward(bias=bias))


@pytest.mark.parametrize("usual", [False, True])
@pytest.mark.parametrize(("query", "key"), [(0, 0), (191, 128), (390, 299), (128, 31)])
def test_one_pair_decides_a_tile(device, usual, query, key):
    case = Masked(batch=1, allow="1hqk")
    allowed = np.full(case.shape_of("allow"), usual)
    allowed[0, 1, query, key] = not usual
    check_all_results(device, case, case.draw_for_backward(allow=allowed))


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
@pytest.mark.parametrize("head_size", [128, 192, 256])
def test_tiles_that_are_not_whole_words(device, element, head_size):
    case = Masked(element, batch=1, queries=140, keys=150, head_size=head_size, allow="11qk")
    check_all_results(device, replace(case, dynamic=(), deterministic=True))


@pytest.mark.quick
@pytest.mark.parametrize("shape", ["b1qk", "b11k", "1hq1"])
@pytest.mark.parametrize("clause", ["allow", "bias"])
def test_broadcast_by_strides_of_zero(device, clause, shape):
    """PyTorch's masks arrive this way, so that one program serves all their shapes."""
    case = Masked(gradients=GRADIENTS, **{clause: "bhqk"})
    arguments = case.draw_for_backward()
    small = replace(case, **{clause: shape})
    values = draw_blocks(small.shape_of(clause)) if clause == "allow" else small.draw()[clause]
    arguments[clause] = np.broadcast_to(values, case.shape_of(clause))
    expectations = expect_both_passes(case, arguments, device)
    results, _ = call(device, case, case.both_passes(), arguments)
    for name, actual in results.items():
        expectations[name].check(name, actual)


@pytest.mark.parametrize("clause", ["allow", "bias"])
def test_padding_by_strides_of_zero_is_not_expanded(device, clause):
    case = Masked(batch=1, heads=1, queries=2048, keys=2047, **{clause: "bhqk"})
    arguments = case.draw()
    arguments[clause] = np.broadcast_to(arguments[clause][:, :, :1].copy(), case.shape_of(clause))
    _, workspace = call(device.with_multiprocessors(2), case, case.forward(), arguments)
    assert workspace < case.queries * case.keys / 100


def test_a_shared_mask_on_ranks_that_hold_unread_kv_heads(device):
    shardings = {"q": split(heads="{x}"), "k": split(), "v": split()}
    case = Masked(heads=4, kv_heads=2, allow="11qk", mesh="x = 2", shardings=shardings)
    check_all_results(device, replace(case, dynamic=()))


@pytest.mark.quick
@pytest.mark.parametrize("clause", ["allow", "bias"])
def test_static_shapes_around_a_ring(device, clause):
    """Each step's part is then a temporary with static strides."""
    sharded = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x}")), "strategy": "ring"}
    case = Masked(queries=256, keys=256, dynamic=(), **sharded, **{clause: "b1qk"})
    check_all_results(device, case)


def test_a_mask_with_documents_and_a_window(device):
    check_all_results(device, Masked(allow="b1qk", segments=True, mask="window = [150, 40]"))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.sanitized
@pytest.mark.parametrize("wide_bias", [False, True], ids=["narrow", "f32"])
@pytest.mark.parametrize("shape", SHAPES)
def test_biases(device, shape, wide_bias):
    """The rows of the bias are not aligned."""
    check_all_results(device, Masked(keys=301, bias=shape, wide_bias=wide_bias))


@pytest.mark.parametrize("wide_bias", [False, True], ids=["narrow", "f32"])
@pytest.mark.parametrize(("head_size", "value_size"), [(128, 128), (192, 128), (256, 256)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_biases_beside_wide_heads(device, head_size, value_size, wide_bias, deterministic):
    sizes = {"batch": 1, "queries": 140, "keys": 200, "dynamic": ()}
    case = Masked("f16", head_size=head_size, value_size=value_size, bias="1hqk", **sizes)
    check_all_results(device, replace(case, wide_bias=wide_bias, deterministic=deterministic))


@pytest.mark.devices(CPU)
def test_an_f32_bias_decomposes(device):
    case = Masked(queries=20, keys=30, bias="1hqk", wide_bias=True)
    arguments = case.draw_for_backward()
    expectations = expect_both_passes(case, arguments, device)
    check_program(device, decompose(case.both_passes()), arguments, expectations)
