"""Attention that is spelled in linalg becomes attn.sdpa, and keeps its result."""

import numpy as np
import pytest

from harness.tools import CPU, succeed, tool
from harness.upstream import Snippet, einsum, product

INDICES = """%h = linalg.index 1 : index; %i = linalg.index 2 : index; %j = linalg.index 3 : index;
    %never = arith.constant 0xFF800000 : f32; %lowest = arith.constant -3.40282347e38 : f32;
    %c3 = arith.constant 3 : index; %half = arith.constant 0.5 : f32;
    %d = arith.subi %i, %j : index;"""
QUERY, KEY = np.ogrid[:20, :24]
SOFTMAX = "%p = linalg.softmax dimension(3) ins(%t : !t) outs(%t : !t) -> !t\n"
# Without the maximum, and with a reciprocal.
IN_PIECES = (
    einsum("e", "bhij->bhij", "t", "%r = math.exp %a : f32")
    + einsum("z", "bhij->bhi0", "e", "%r = arith.addf %acc, %a : f32")
    + einsum(
        "p",
        "bhij,bhi0->bhij",
        "e z",
        "%one = arith.constant 1.0 : f32; %inverse = arith.divf %one, %b : f32;"
        "%r = arith.mulf %a, %inverse : f32",
    )
)


def attention(body, modify, extra="1x1x1x1", dims="0000", softmax=SOFTMAX, keys="bhjd"):
    """`body` makes %r of the product %a and of %b, an element of the extra tensor."""
    kv = "2x4x24x8" if keys == "bhjd" else "2x24x8"
    scores = " ".join(f"{name}=2x4x20x24" for name in "step")

    def reference(q, k, v, m):
        k, v = (x if x.ndim == 4 else x[:, None] for x in (k, v))
        t = modify(q @ k.swapaxes(2, 3), m)
        weights = np.exp(t - t.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True) @ v

    return Snippet(
        f"q=2x4x20x8 k={kv} v={kv} m={extra} {scores} z=2x4x20x1 y=2x4x20x8",
        product("s", f"bhid,{keys}->bhij", "q k")
        + einsum("t", f"bhij,{dims}->bhij", "s m", INDICES + body)
        + softmax
        + product("y", f"bhij,{keys}->bhid", "p v"),
        reference,
        *("a = 2, b = 2", {"q": "[{}, {a}, {b} zigzag, {}]"}),
    )


def masked(condition):
    return lambda s, m: np.where(condition, s, -np.inf)


HALVE = "%r = arith.mulf %a, %half : f32"
# Each with what the op must say.
CASES = {
    "scale = 5.0": attention(HALVE, lambda s, m: s / 2, softmax=IN_PIECES),
    "tensor<2x1x24x8xf32>": attention(HALVE, lambda s, m: s / 2, keys="bjd"),
    "mask<causal>": attention(
        "%no = arith.cmpi ugt, %j, %i : index; %r = arith.select %no, %lowest, %a : f32",
        masked(KEY <= QUERY),
    ),
    "window = [2, 3]": attention(
        "%near = arith.cmpi slt, %d, %c3 : index; %last = arith.addi %i, %c3 : index;"
        "%early = arith.cmpi sge, %last, %j : index; %yes = arith.andi %near, %early : i1;"
        "%r = arith.select %yes, %a, %never : f32",
        masked((QUERY - KEY < 3) & (KEY <= QUERY + 3)),
    ),
    "where {": attention(
        "%yes = arith.cmpi ne, %d, %c3 : index; %r = arith.select %yes, %a, %never : f32",
        masked(QUERY - KEY != 3),
    ),
    "allow(": attention(
        "%zero = arith.constant 0.0 : f32; %term = arith.select %b, %zero, %never : f32;"
        "%r = arith.addf %a, %term : f32",
        lambda s, m: np.where(m[:, None, None], s, -np.inf),
        *("2x24xi1", "bj"),
    ),
    "bias(": attention(
        "%sum = arith.addf %a, %b : f32; %r = arith.mulf %sum, %half : f32",
        lambda s, m: (s + m.swapaxes(1, 2)) / 2,
        *("4x24x20", "hji"),
    ),
    "softcap = 2.0": attention(
        "%x = arith.mulf %a, %half : f32; %u = math.tanh %x : f32; %r = arith.divf %u, %half : f32",
        lambda s, m: 2 * np.tanh(s / 2),
    ),
    "captures(": attention(
        "%n = arith.index_cast %d : index to i32; %f = arith.sitofp %n : i32 to f32;"
        "%term = arith.mulf %f, %b : f32; %r = arith.subf %a, %term : f32",
        lambda s, m: s - m[:, None, None] * (QUERY - KEY),
        *("4", "h"),
    ),
    "score {": attention("%r = math.absf %a : f32", lambda s, m: np.abs(s)),
}


def raise_ir(snippet):
    return succeed(tool("attn-opt"), "--attn-raise", input=snippet.ir).stdout


@pytest.mark.parametrize("text", CASES)
def test_raised(text):
    raised = raise_ir(CASES[text])
    assert text in raised.partition("attn.sdpa")[2]
    assert "reduction" not in raised
    assert sum(CASES[text].check(CPU).per_rank("scores_computed")) > 0


def test_shared_terms_are_not_taken_apart_without_end():
    halves = "%t0 = arith.mulf %b, %half : f32;"
    halves += "".join(f"%t{n + 1} = arith.addf %t{n}, %t{n} : f32;" for n in range(40))
    assert "attn.sdpa" in raise_ir(attention(halves + "%r = arith.addf %a, %t40 : f32", None))


def test_softmax_along_the_queries_stays_and_is_partitioned():
    def reference(q, k, v, m):
        weights = np.exp(q @ k.swapaxes(2, 3) / 2)
        return weights / weights.sum(axis=2, keepdims=True) @ v

    snippet = attention(HALVE, None, softmax=SOFTMAX.replace("(3)", "(2)"))
    snippet.reference = reference
    assert "attn.sdpa" not in raise_ir(snippet)
    snippet.check(CPU)
