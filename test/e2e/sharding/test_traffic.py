"""What each rank receives, computes and holds under a split sequence."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness import reference
from harness.checks import check_backward, check_forward
from harness.programs import DynamicAttention, on_qkv, split
from harness.tools import CPU

RANKS = 4
Case = partial(DynamicAttention, heads=4, kv_heads=2, head_size=8, value_size=4)
ROW_ELEMENTS, ELEMENT_BYTES, SUM_BYTES = 12, 2, 4


def on_ring(layout="", ranks=RANKS, **fields):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    return Case(**{"strategy": "ring"} | fields, mesh=f"x = {ranks}", shardings=shardings)


def count_needed_rows(case, layout):
    """Rows of K/V heads, by the rank that needs them and the other rank that holds them."""
    branches = reference.mask_list(case, "dilated") or []
    masks = [reference.branch_pairs(case, *branch) for branch in branches]
    rows = np.zeros((RANKS, RANKS), int)
    for pairs in masks or [reference.pair_counts(case)]:
        by_group = pairs.reshape(case.kv_heads, -1, case.queries, case.keys).any(axis=1)
        for user, owner in np.ndindex(RANKS, RANKS):
            queries = reference.held_positions(layout, case.queries, RANKS, user)
            keys = reference.held_positions(layout, case.keys, RANKS, owner)
            if user != owner:
                rows[user, owner] += by_group[:, queries][:, :, keys].any(axis=1).sum()
    return rows


def check_only_needed_rows_arrive(case, layout):
    expected = count_needed_rows(case, layout).sum(axis=1) * ROW_ELEMENTS * ELEMENT_BYTES
    assert check_forward(CPU, case).per_rank("bytes_received") == expected.tolist()


@pytest.mark.parametrize("layout", ["", "zigzag", "striped 8"])
@pytest.mark.parametrize(
    "mask", ["causal", "causal, bottom_right, window = [11, 0]", "window = [3, 10]"]
)
def test_ring_sends_the_rows_that_are_seen(mask, layout):
    for queries, keys in [(256, 256), (203, 203), (20, 20), (50, 190), (190, 50)]:
        case = on_ring(layout, mask=mask, queries=queries, keys=keys)
        check_only_needed_rows_arrive(case, layout)


@pytest.mark.parametrize(
    ("layout", "mask", "heads"),
    [
        ("", "dilated = [[32, 1], [128, 2], [256, 4]]", 4),
        ("zigzag", "causal, dilated = [[100, 3]]", 8),
        ("striped 8", "dilated = [[16, 4]], torchscale_offsets", 6),
    ],
)
def test_each_branch_sends_its_rows(layout, mask, heads):
    for length in (256, 203):
        case = on_ring(layout, mask=mask, heads=heads, queries=length, keys=length)
        check_only_needed_rows_arrive(case, layout)


@pytest.mark.parametrize(("gradients", "summed"), [(("dq", "dk", "dv"), 12), (("dq",), 0)])
def test_gradients_return_for_the_rows_that_were_sent(gradients, summed):
    case = on_ring("zigzag", mask="window = [25, 2]", gradients=gradients)
    rows = count_needed_rows(case, "zigzag")
    borrowed = rows.sum(axis=1) * ROW_ELEMENTS * ELEMENT_BYTES
    returned = rows.sum(axis=0) * summed * SUM_BYTES
    assert check_backward(CPU, case).per_rank("bytes_received") == (borrowed + returned).tolist()


def test_narrow_window_is_one_halo_exchange():
    case = on_ring(ranks=8, strategy="", mask="causal, window = [10, 0]", dynamic=())
    execution = check_forward(CPU, case)
    halo = case.kv_heads * 10 * ROW_ELEMENTS * ELEMENT_BYTES
    assert execution.per_rank("bytes_received") == [0] + [halo] * 7
    assert execution.per_rank("collectives") == [{"send_recv": 1}] * 8


def test_all_to_all_moves_each_tensor_once():
    by_rows = split(rows="{x}")
    shardings = on_qkv(by_rows) | {"out": by_rows, "lse": "[{}, {}, {x}]"}
    case = on_ring(strategy="all_to_all", kv_heads=4, queries=64, keys=64)
    execution = check_forward(CPU, replace(case, shardings=shardings))
    # One head of each other rank's rows of Q, K, V, out and lse.
    expected = 48 * (2 * ROW_ELEMENTS * ELEMENT_BYTES + SUM_BYTES)
    assert execution.per_rank("bytes_received") == [expected] * RANKS
    assert execution.per_rank("collectives") == [{"all_to_all": 5}] * RANKS


@pytest.mark.parametrize("keys", [3, 4000])
def test_decoding_sends_only_partial_results(keys):
    shardings = on_qkv(split(rows="{x}")) | {"q": split(), "out": split()}
    case = on_ring(strategy="", mask="causal, bottom_right", queries=1, dynamic=("keys",))
    execution = check_forward(CPU, replace(case, keys=keys, shardings=shardings))
    # A row of a partial softmax starts with four numbers.
    partial_bytes = case.heads * (4 + case.value_size) * SUM_BYTES
    assert execution.per_rank("bytes_received") == [(RANKS - 1) * partial_bytes] * RANKS


@pytest.mark.parametrize("layout", ["zigzag", "striped 8"])
def test_causal_ring_is_balanced(layout):
    case = on_ring(layout, mask="causal", heads=1, kv_heads=1, queries=2048, keys=2048)
    scores = check_forward(CPU, case).per_rank("scores_computed")
    assert max(scores) < 1.15 * min(scores)
    assert sum(scores) < 0.7 * 2048**2


@pytest.mark.parametrize("check", [check_forward, check_backward], ids=["forward", "backward"])
def test_memory_of_a_ring_does_not_grow_with_the_ranks(check):
    def measure(ranks):
        case = on_ring(ranks=ranks, queries=32 * ranks, keys=32 * ranks)
        return max(check(CPU, case).per_rank("peak_bytes"))

    assert measure(16) == measure(5)
