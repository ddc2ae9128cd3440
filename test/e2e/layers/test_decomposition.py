"""--attn-decompose leaves linalg that computes what attention does."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_program, decompose
from harness.expectations import expect_both_passes
from harness.programs import ALL_DYNAMIC, Attention, on_qkv, split
from harness.tools import CPU
from harness.variants import ALL_FEATURES, regions, relative_positions

Small = partial(Attention, "f32", batch=2, heads=4, kv_heads=2, queries=19, keys=27, head_size=6)
Everything = partial(Small, value_size=5, **ALL_FEATURES)
SPLIT = {"mesh": "x = 3", "shardings": on_qkv(split(rows="{x} zigzag"))}

CASES = {
    "plain": replace(Small(kv_heads=4), element="bf16"),
    "window": Small(mask="bottom_right, window = [4, 1]", dynamic=ALL_DYNAMIC),
    "dilated": Small(keys=19, mask="causal, dilated = [[5, 1], [12, 3]], torchscale_offsets"),
    "dynamic-captures": Small(dynamic=("by_distance",), **regions(relative_positions)),
    "everything": Everything(),
    "all-gather": Everything(strategy="all_gather", **SPLIT),
    "ring": Everything(strategy="ring", **SPLIT),
    "split-kv": Small(bias="1hq1", sinks=True, dlse=True, strategy="split_kv", **SPLIT),
}


@pytest.mark.parametrize("name", CASES)
def test_decomposed_attention(name):
    case = CASES[name]
    program, arguments = case.both_passes(["out", "lse"]), case.draw_for_backward()
    expectations = expect_both_passes(case, arguments, CPU)
    execution = check_program(CPU, decompose(program), arguments, expectations)
    assert not any(execution.per_rank("scores_computed"))
