"""--canonicalize keeps what a program computes, before and after partitioning."""

from types import SimpleNamespace

import pytest

from harness.checks import check_program
from harness.expectations import expect_both_passes
from harness.programs import STRATEGIES, Attention, on_qkv, split
from harness.tools import CPU, succeed, tool

SIMPLIFY = "--canonicalize", "--cse"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("ranks", "layout", "queries", "keys", "mask"),
    [
        (1, "", 9, 9, "causal"),
        (2, "", 16, 16, ""),
        (2, "zigzag", 16, 16, "causal"),
        (2, "", 1, 12, "bottom_right, window = [11, 0]"),
        (2, "weights [1, 0]", 7, 10, "window = [5, 9]"),
        (3, "striped 2", 12, 12, "causal, dilated = [[4, 1], [12, 2]]"),
        (4, "", 16, 16, "causal, window = [3, 0]"),
        (4, "zigzag", 3, 21, "window = [2, 19]"),
    ],
)
def test_results_stay(strategy, ranks, layout, queries, keys, mask):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    sizes = {"heads": 4, "kv_heads": 2, "queries": queries, "keys": keys, "head_size": 8}
    case = Attention(
        "f32", **sizes, mask=mask, mesh=f"x = {ranks}", shardings=shardings, strategy=strategy
    )
    program, arguments = case.both_passes(["out", "lse"]), case.draw_for_backward()
    passes = *SIMPLIFY, "--attn-shard-pipeline", *SIMPLIFY
    ir = succeed(tool("attn-opt"), *passes, input=program.ir).stdout
    simplified = SimpleNamespace(ir=ir, arguments=program.arguments, results=program.results)
    check_program(CPU, simplified, arguments, expect_both_passes(case, arguments, CPU))
