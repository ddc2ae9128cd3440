"""Sums of products across ranks: the type of their terms, and what runs while they travel."""

import pytest

from harness.profile import profile_ranks
from harness.tools import CPU, SM_86, in_chunks
from harness.upstream import Snippet, product

BY_DEPTH = {"x": "[{}, {a}]", "y": "[{}, {}]"}


def multiply(rows, depth, columns, element="f32", ranks=3, result="[{}, {}]"):
    start = f"""%c0 = arith.constant 0 : index
        %rows = tensor.dim %x, %c0 : !x
        %zero = arith.constant 0.0 : !y_e
        %empty = tensor.empty({"%rows" * ("?" in str(rows))}) : !y
        %zeros = linalg.fill ins(%zero : !y_e) outs(%empty : !y) -> !y
    """
    return Snippet(
        f"x={rows}x{depth}x{element} w={depth}x{columns}x{element} y={rows}x{columns}x{element}",
        start + product("y", "ik,kj->ij", "x w", "zeros"),
        lambda x, w: x @ w,
        f"a = {ranks}",
        BY_DEPTH | {"y": result},
    )


@pytest.mark.parametrize(("element", "term_bytes"), [("bf16", 2), ("f16", 4), ("f32", 4)])
def test_only_bf16_has_narrow_terms(element, term_bytes):
    execution = multiply(12, 30, 20, element, result="[{a}, {}]").check(CPU)
    assert execution.per_rank("bytes_received") == [2 * 4 * 20 * term_bytes] * 3


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("element", ["bf16", "f16", "f32"])
@pytest.mark.parametrize("result", ["[{}, {}]", "[{a}, {}]", "[{}, {a} zigzag]"])
@pytest.mark.parametrize(("rows", "columns"), [(300, 140), ("?513", 7), (5, 260), ("?0", 200)])
def test_chunks_of_a_product(device, element, result, rows, columns):
    snippet = multiply(rows, 24, columns, element, result=result)
    chunked, whole = snippet.check(in_chunks(device)), snippet.check(device)
    assert chunked.per_rank("collectives") == whole.per_rank("collectives")
    assert sum(chunked.per_rank("bytes_received")) == sum(whole.per_rank("bytes_received"))


@pytest.mark.parametrize("result", ["[{}, {}]", "[{a}, {}]"])
def test_a_large_sum_travels_beside_its_product(result):
    """Llama 3 70B's down projection, on 8,192 tokens."""
    snippet = multiply(8192, 28672, 8192, "bf16", ranks=8, result=result)
    (rank,) = profile_ranks(snippet.ir, rank=0)
    seconds = {
        kind: sum(each.modelled_seconds for each in rank.activities if each.kind == kind)
        for kind in ("cublas", "nccl")
    }
    in_turn = sum(each.modelled_seconds for each in rank.activities)
    assert rank.modelled_seconds <= in_turn - 0.6 * min(seconds.values())
