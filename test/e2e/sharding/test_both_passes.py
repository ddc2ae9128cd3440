"""A forward op and its backward op are planned together."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_backward, check_both_passes, check_forward
from harness.explain import explain, on_sequence
from harness.tools import CPU

Case = partial(on_sequence, "zigzag", element="f32", heads=6, kv_heads=6, queries=96, keys=96)
# What a rank lacks of the heads of one tensor, and of all heads.
BY_HEADS, GATHERED = 64 * 2 * 16 * 4, 64 * 6 * 16 * 4


def count_saved_bytes(case):
    checks = check_forward, check_backward, check_both_passes
    forward, backward, both = (check(CPU, case).per_rank("bytes_received")[0] for check in checks)
    return forward + backward - both


def test_tensors_stay_split_by_heads():
    # Q, K, V and `out` do not travel again. Nor does `lse`, in either direction.
    assert count_saved_bytes(Case(strategy="all_to_all")) >= 4 * BY_HEADS


@pytest.mark.parametrize(
    ("machine", "saved"), [("", 0), ("attn.memory_limit = 1.0e9", 2 * GATHERED)]
)
def test_gathered_keys_stay_only_within_a_limit(machine, saved):
    assert count_saved_bytes(Case(strategy="all_gather", machine=machine)) == saved


def test_auto_gives_both_the_strategy_that_is_best_for_the_pair():
    case = on_sequence("zigzag", ranks=8, heads=64, kv_heads=8, queries=2**16, keys=2**16)
    (alone,) = explain(case.forward())["ops"]
    forward, backward = explain(case.both_passes())["ops"]
    assert alone["strategy"] == {"cp": "ring"}
    assert forward["strategy"] == backward["strategy"] == {"cp": "all_to_all"}
    assert forward["reason"] == "backward"
    asked = explain(replace(case, strategy="ring").both_passes())
    assert asked["ranks"][3]["bytes_received"] > sum(
        op["ranks"][3]["bytes_received"] for op in (forward, backward)
    )
