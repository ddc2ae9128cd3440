"""Attention that is spelled in linalg becomes attn.sdpa, and keeps its result."""

import json
import re

import numpy as np
import pytest

from harness.explain import report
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


FLOATS = "%zero = arith.constant 0.0 : f32; %one = arith.constant 1.0 : f32;"
BELOW = FLOATS + "%below = arith.cmpi sle, %j, %i : index;"
HIDE = "%r = arith.select %yes, %a, %never : f32"
# The body, the pairs that it allows, and the op's clauses and mask.
SPELLINGS = {
    "distance": (
        "%n = arith.index_cast %d : index to i64; %far = math.absi %n : i64;"
        "%most = arith.constant 3 : i64; %yes = arith.cmpi sle, %far, %most : i64;" + HIDE,
        lambda m: abs(QUERY - KEY) <= 3,
        "{mask = #attn.mask<window = [3, 3]>, ",
    ),
    "unsigned": (
        "%yes = arith.cmpi ult, %d, %c3 : index;" + HIDE,
        lambda m: (KEY <= QUERY) & (QUERY - KEY < 3),
        "{mask = #attn.mask<causal, window = [2, 0]>, ",
    ),
    "union": (
        "%below = arith.cmpi slt, %j, %i : index; %on = arith.cmpi eq, %i, %j : index;"
        "%yes = arith.ori %below, %on : i1;" + HIDE,
        lambda m: KEY <= QUERY,
        "{mask = #attn.mask<causal>, ",
    ),
    "always": (
        "%far = arith.constant 20 : index; %yes = arith.cmpi slt, %d, %far : index;" + HIDE,
        lambda m: True,
        "{",
    ),
    "product-of-floats": (
        BELOW + "%x = arith.uitofp %below : i1 to f32; %y1 = arith.uitofp %b : i1 to f32;"
        "%both = arith.mulf %x, %y1 : f32; %yes = arith.cmpf ogt, %both, %zero : f32;" + HIDE,
        lambda m: (KEY <= QUERY) & m[:, None, None],
        "allow {mask = #attn.mask<causal>, ",
    ),
    "complement-times-lowest": (
        BELOW + "%x = arith.uitofp %below : i1 to f32; %not = arith.subf %one, %x : f32;"
        "%term = arith.mulf %not, %lowest : f32; %r = arith.addf %a, %term : f32",
        lambda m: KEY <= QUERY,
        "{mask = #attn.mask<causal>, ",
    ),
    "a-billion": (
        BELOW + "%low = arith.constant -1.0e9 : f32; %r = arith.select %below, %a, %low : f32",
        lambda m: KEY <= QUERY,
        "{mask = #attn.mask<causal>, ",
    ),
    "ten-thousand": (
        BELOW + "%low = arith.constant -1.0e4 : f32; %r = arith.select %below, %a, %low : f32",
        lambda m: KEY <= QUERY,
        "{",
    ),
    "two-bands": (
        "%last = arith.cmpi sgt, %d, %c3 : index; %first = arith.cmpi sle, %i, %j : index;"
        "%yes = arith.ori %first, %last : i1;" + HIDE,
        lambda m: (QUERY <= KEY) | (QUERY - KEY > 3),
        "{",
    ),
}


@pytest.mark.quick
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_mask_goes_by_its_meaning(name):
    body, allows, expected = SPELLINGS[name]
    snippet = attention(body, lambda s, m: np.where(allows(m), s, -np.inf), "2x24xi1", "bj")
    exact = snippet.reference
    # A row without a key gives zeros.
    snippet.reference = lambda q, k, v, m: np.nan_to_num(exact(q, k, v, m))
    (op,) = re.findall(r"attn.sdpa \S+ \S+ \S+ (.*)scale = .*", raise_ir(snippet))
    assert re.sub(r"\(.*?\)", "", op) == expected
    with np.errstate(invalid="ignore"):
        snippet.check(CPU)


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def assert_raised_whole(snippet):
    raised = raise_ir(snippet)
    assert "attn.sdpa" in raised
    assert "reduction" not in raised
    snippet.check(CPU)
    return raised


def test_normalised_after_the_second_product():
    assert_raised_whole(
        Snippet(
            "q=2x4x20x8 k=2x4x24x8 v=2x4x24x5 s=2x4x20x24 e=2x4x20x24 z=2x4x20 o=2x4x20x5 "
            "y=2x20x4x5",
            product("s", "bhid,bhjd->bhij", "q k")
            + einsum("e", "bhij->bhij", "s", "%r = math.exp %a : f32")
            + einsum("z", "bhij->bhi", "e", "%r = arith.addf %acc, %a : f32")
            + product("o", "bhij,bhjd->bhid", "e v")
            + einsum("y", "bhid,bhi->bihd", "o z", "%r = arith.divf %a, %b : f32"),
            lambda q, k, v: (softmax(q @ k.swapaxes(2, 3)) @ v).swapaxes(1, 2),
        )
    )


def test_sinks_by_concatenation():
    def reference(q, k, v, m):
        sinks = np.broadcast_to(m[:, None, None], (2, 4, 20, 1))
        return softmax(np.concatenate([q @ k.swapaxes(2, 3), sinks], 3))[..., :-1] @ v

    snippet = Snippet(
        "q=2x4x20x8 k=2x4x24x8 v=2x4x24x8 m=4 s=2x4x20x24 w=2x4x20x24 c=2x4x20x1 t=2x4x20x25 "
        "y=2x4x20x8",
        product("s", "bhid,bhjd->bhij", "q k")
        + einsum("c", "h->bhij", "m", "%r = arith.addf %a, %a : f32")
        + "%t = tensor.concat dim(3) %s, %c : (!s, !c) -> !t\n"
        + SOFTMAX
        + "%w = tensor.extract_slice %p[0, 0, 0, 0] [2, 4, 20, 24] [1, 1, 1, 1] : !t to !w\n"
        + product("y", "bhij,bhjd->bhid", "w v"),
        lambda q, k, v, m: reference(q, k, v, 2 * m),
        *("a = 2, b = 2", {"q": "[{}, {a}, {b} zigzag, {}]"}),
    )
    assert "sinks(" in assert_raised_whole(snippet)


@pytest.mark.parametrize(
    ("keys", "shape", "kv_heads"), [("wbgjd", "3x2x2x24x8", 2), ("wbgmjd", "3x2x2x3x24x8", 6)]
)
def test_several_loops_over_the_batch_and_the_heads(keys, shape, kv_heads):
    """The score depends on all four."""

    def reference(q, k, v):
        k, v = (x if x.ndim == 6 else x[:, :, :, None] for x in (k, v))
        w, b, g, m = np.ogrid[:3, :2, :2, :3]
        factors = (w + 3 * b - 2 * g - m)[..., None, None]
        return softmax(q @ k.swapaxes(4, 5) * factors / 8) @ v

    body = """%w = linalg.index 0 : index; %n = linalg.index 1 : index;
        %g = linalg.index 2 : index; %m = linalg.index 3 : index;
        %c2 = arith.constant 2 : index; %c3 = arith.constant 3 : index;
        %n3 = arith.muli %n, %c3 : index; %g2 = arith.muli %g, %c2 : index;
        %up = arith.addi %w, %n3 : index; %down = arith.addi %g2, %m : index;
        %all = arith.subi %up, %down : index; %int = arith.index_cast %all : index to i32;
        %real = arith.sitofp %int : i32 to f32; %eighth = arith.constant 0.125 : f32;
        %factor = arith.mulf %real, %eighth : f32; %r = arith.mulf %a, %factor : f32"""
    scores = "3x2x2x3x20x24"
    snippet = Snippet(
        f"q=3x2x2x3x20x8 k={shape} v=3x2x2x24x8 s={scores} t={scores} p={scores} y=3x2x2x3x20x8",
        product("s", f"wbgmid,{keys}->wbgmij", "q k")
        + einsum("t", "wbgmij->wbgmij", "s", body)
        + SOFTMAX.replace("(3)", "(5)")
        + product("y", "wbgmij,wbgjd->wbgmid", "p v"),
        reference,
    )
    assert f"tensor<6x{kv_heads}x24x8xf32>) ->" in assert_raised_whole(snippet)


@pytest.mark.parametrize(
    ("softmax", "reason"),
    [
        (SOFTMAX.replace("(3)", "(2)"), "its weights are more than a softmax along the keys"),
        (
            SOFTMAX.replace("%p", "%e") + einsum("p", "bhij->bhij", "e", "%r = math.sqrt %a : f32"),
            "its weights are more than a softmax along the keys",
        ),
        (
            "%e = tensor.concat dim(0) %t, %t : (!t, !t) -> tensor<4x4x20x24xf32>\n"
            "%u = tensor.extract_slice %e[1, 0, 0, 0] [2, 4, 20, 24] [1, 1, 1, 1] : "
            "tensor<4x4x20x24xf32> to !t\n" + SOFTMAX.replace("ins(%t", "ins(%u"),
            "more than elementwise ops lie between",
        ),
    ],
    ids=["along-queries", "changed-weights", "moved-scores"],
)
def test_what_stays_gets_a_remark(softmax, reason):
    ir = attention(HALVE, None, softmax=softmax).ir
    said = succeed(tool("attn-opt"), "--attn-raise", input=ir).stderr
    assert f"remark: attention keeps all its scores in memory, since {reason}" in said
    assert f"takes {2 * 4 * 20 * 24 * 4} bytes" in said
    (remark,) = json.loads(report(ir, "json"))["remarks"]
    assert reason in remark["message"]
    assert all("keeps all its scores" in report(ir, form) for form in ("text", "html"))
