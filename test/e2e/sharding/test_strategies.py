"""No strategy changes a result, forward or backward."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import assert_nothing_travels, check_backward, check_both_passes, check_forward
from harness.programs import ALL_DYNAMIC, LAYOUTS, STRATEGIES, Small, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A, simulated
from harness.variants import ALL_FEATURES

pytestmark = pytest.mark.devices(CPU)

# Three ranks cut a group of heads.
Split = partial(Small, "f32", head_size=8, value_size=5, mesh="x = 3")
ZIGZAG = on_qkv(split(rows="{x} zigzag"))
# The other tests of shardings cover `all_gather`.
OTHERS = STRATEGIES[1:]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("strategy", OTHERS)
def test_layouts_and_lengths(device, strategy, layout):
    mask = "bottom_right, window = [30, 4]"
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    case = Split(batch=2, mask=mask, strategy=strategy, shardings=shardings, dlse=True)
    for queries, keys in [(96, 96), (131, 77), (1, 400), (2, 2), (0, 9), (9, 0)]:
        check_both_passes(device, replace(case, queries=queries, keys=keys, dynamic=ALL_DYNAMIC))


@pytest.mark.parametrize(
    ("strategy", "layout"),
    [
        ("all_gather", "weights [3, 0, 2]"),
        ("ring", "striped 3"),
        ("all_to_all", "striped"),
        ("split_kv", "zigzag"),
    ],
)
def test_dilation(device, strategy, layout):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    mask = "causal, dilated = [[18, 1], [72, 3]]"
    check_both_passes(device, Split(mask=mask, strategy=strategy, shardings=shardings))


@pytest.mark.devices(SM_86, SM_90A)
@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
def test_partial_results_on_gpus(device, strategy):
    case = Small(head_size=64, mesh="x = 3", shardings=ZIGZAG, strategy=strategy)
    check_both_passes(device, replace(case, queries=200, keys=200, mask="causal, window = [90, 0]"))


@pytest.mark.devices(simulated("sm_86", 1))
def test_ring_of_ranks_that_share_a_gpu(device):
    mask = "dilated = [[60, 2]]"
    check_both_passes(device, Small(mask=mask, mesh="x = 3", shardings=ZIGZAG, strategy="ring"))


@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
def test_partial_results_in_f64(device, strategy):
    case = Split(queries=40, keys=40, strategy=strategy, shardings=ZIGZAG)
    check_both_passes(device, replace(case, element="f64"))


def test_long_ring_accumulates_in_f32(device):
    shardings = on_qkv(split(rows="{x} striped"))
    case = Small(queries=96, keys=96, mask="", mesh="x = 24", shardings=shardings)
    check_both_passes(device, replace(case, strategy="ring"))


@pytest.mark.parametrize("gradients", [("dq",), ("dk",), ("dv", "dq")], ids="-".join)
def test_ring_with_some_gradients(device, gradients):
    case = Split(strategy="ring", shardings=ZIGZAG, gradients=gradients)
    check_backward(device, case)


@pytest.mark.parametrize(
    "strategy",
    [
        "x = ring, y = all_to_all",
        "x = ring, y = all_gather",
        "x = split_kv, y = ring",
        "ring",
    ],
)
def test_two_axes(device, strategy):
    shardings = on_qkv(split(rows="{x, y} zigzag"))
    case = Split(mask="causal, window = [40, 0]", mesh="x = 3, y = 2", shardings=shardings)
    check_both_passes(device, replace(case, strategy=strategy))


MISMATCHES = {
    "layouts": on_qkv(split(rows="{x} striped 4")) | {"q": split(rows="{x} zigzag")},
    "axes": on_qkv(split(rows="{y}")) | {"q": split(rows="{x} striped")},
    "whole-queries": on_qkv(split(rows="{x}")) | {"q": split()},
    "whole-keys": on_qkv(split()) | {"q": split(rows="{x}")},
    "query-heads": on_qkv(split(rows="{x}")) | {"q": split(heads="{x}")},
    "cut-groups": on_qkv(split(heads="{x}", rows="{y} zigzag")),
}


@pytest.mark.parametrize(
    ("strategy", "mismatch"),
    [
        *(("ring", name) for name in ("layouts", "axes", "whole-queries", "cut-groups")),
        *(("all_to_all", name) for name in ("whole-keys", "cut-groups")),
        *(("split_kv", name) for name in ("whole-queries", "query-heads")),
    ],
)
def test_queries_and_keys_split_differently(device, strategy, mismatch):
    case = Split(mask="window = [17, 3]", mesh="x = 3, y = 2", shardings=MISMATCHES[mismatch])
    check_both_passes(device, replace(case, strategy=strategy, queries=70, keys=101))


@pytest.mark.parametrize("strategy", OTHERS)
def test_no_effect_on_an_unsplit_sequence(device, strategy):
    case = Small(mesh="x = 2", shardings=on_qkv(split(heads="{x}")), strategy=strategy)
    assert_nothing_travels(check_forward(device, case))


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("fields", [{}, ALL_FEATURES], ids=["plain", "everything"])
def test_a_ring_leaves_half_of_its_own_block_to_the_end(device, fields):
    case = Split(shardings=ZIGZAG, strategy="ring", queries=500, keys=500, **fields)
    check_backward(device, replace(case, element="bf16", head_size=16, value_size=16))


@pytest.mark.quick
@pytest.mark.parametrize(
    "fields", [{"batch": 0}, {"keys": 0}, {"batch": 0, "mask": "dilated = [[8, 2]]"}], ids=str
)
def test_a_ring_of_static_empty_tensors(device, fields):
    case = Split(shardings=on_qkv(split(rows="{x}")), strategy="ring", queries=96, keys=96)
    check_both_passes(device, replace(case, **fields))


@pytest.mark.quick
@pytest.mark.parametrize("strategy", ["all_to_all", "all_gather"])
def test_static_empty_tensors_are_not_cut_into_chunks(strategy):
    case = Split(shardings=on_qkv(split(rows="{x}")), strategy=strategy, queries=0, keys=96)
    check_both_passes(CPU.compiled_with("--least-pipelined-bytes=0"), case)


@pytest.mark.parametrize(("queries", "exchanges"), [(1, 1), (3000, 3)])
def test_a_step_of_decoding_is_one_exchange(queries, exchanges):
    """With many queries, the ranks share out the merging, and gather `out` and `lse`."""
    shardings = on_qkv(split(rows="{x}")) | {"q": split(), "out": split(), "lse": "[{}, {}, {}]"}
    case = Small("f32", heads=8, queries=queries, mask="", mesh="x = 8", shardings=shardings)
    case = replace(case, strategy="split_kv", dynamic=ALL_DYNAMIC)
    execution = check_forward(CPU, case)
    assert all(sum(each.values()) == exchanges for each in execution.per_rank("collectives"))
    if queries == 1:
        static = check_forward(CPU, replace(case, dynamic=()))
        assert execution.per_rank("bytes_copied") == static.per_rank("bytes_copied")
