"""Raising keeps the result of rows that a finite mask hides, and the mask wherever it can."""

import re

import ml_dtypes
import numpy as np
import pytest

from harness.ir import DTYPES
from harness.tools import CPU, execute, succeed, tool
from harness.upstream import Snippet, einsum, product

pytestmark = pytest.mark.quick

QUERY, KEY = np.ogrid[:20, :14]
# The first batch entry is padded on the left, and the second has no token at all.
IS_TOKEN = np.arange(14) >= np.array([[5], [14], [0]])
TOKEN, CAUSAL = IS_TOKEN[:, None, None], KEY <= QUERY
PRELUDE = """%i = linalg.index 2 : index; %j = linalg.index 3 : index;
    %zero = arith.constant 0.0 : !t_e; %low = arith.constant {low} : !t_e;
    %c3 = arith.constant 3 : index; %c8 = arith.constant 8 : index; %d = arith.subi %i, %j : index;
    %causal = arith.cmpi sle, %j, %i : index; %both = arith.andi %causal, %b : i1;"""
REPEAT = """%{0}5 = linalg.broadcast ins(%{0} : !k) outs(%five : !five) dimensions = [2]
    %{0}4 = tensor.collapse_shape %{0}5 [[0], [1, 2], [3], [4]] : !five into !{0}4
    """


def selecting(condition, score="%a", result="%r"):
    return f"{result} = arith.select {condition}, {score}, %low : !t_e;"


def adding(condition, score="%a", result="%r"):
    term = result + "_term"
    return selecting(condition, "%zero", term) + f"{result} = arith.addf {score}, {term} : !t_e;"


def hide(allowed, s, low):
    return np.where(allowed, s, low)


def add(allowed, s, low):
    return s + np.where(allowed, 0, low).astype(s.dtype)


# The ops from the product %a, the token's flag %b and a bias %c to %r; the same in NumPy; and
# the op's clauses, mask and regions, with "mean" if the rows without a key are filled in.
CASES = {
    "causal": (adding("%causal"), lambda s, c, low: add(CAUSAL, s, low), "causal"),
    "window-that-reaches-a-key": (
        "%near = arith.cmpi slt, %d, %c8 : index;" + selecting("%near"),
        lambda s, c, low: hide(QUERY - KEY < 8, s, low),
        "window",
    ),
    "window-beyond-the-keys": (
        "%near = arith.cmpi slt, %d, %c3 : index;" + selecting("%near"),
        lambda s, c, low: hide(QUERY - KEY < 3, s, low),
        "window mean",
    ),
    "first-keys": (
        "%first = arith.cmpi slt, %j, %c3 : index;" + adding("%first"),
        lambda s, c, low: add(KEY < 3, s, low),
        "where",
    ),
    "strictly-causal": (
        "%before = arith.cmpi slt, %j, %i : index;" + adding("%before"),
        lambda s, c, low: add(KEY < QUERY, s, low),
        "where mean",
    ),
    "padding-added": (adding("%b"), lambda s, c, low: add(TOKEN, s, low), "bias"),
    "padding-selected": (selecting("%b"), lambda s, c, low: hide(TOKEN, s, low), "allow mean"),
    "causal-and-padding": (
        adding("%both"),
        lambda s, c, low: add(CAUSAL & TOKEN, s, low),
        "allow causal mean",
    ),
    "selected-twice": (
        selecting("%causal", result="%x") + selecting("%b", "%x"),
        lambda s, c, low: hide(CAUSAL & TOKEN, s, low),
        "allow causal mean",
    ),
    "added-twice": (
        adding("%causal", result="%x") + adding("%b", "%x"),
        lambda s, c, low: add(TOKEN, add(CAUSAL, s, low), low),
        "captures score",
    ),
    "causal-and-a-bias-that-masks": (
        selecting("%causal", result="%x") + "%r = arith.addf %x, %c : !t_e",
        lambda s, c, low: hide(CAUSAL, s, low) + c,
        "bias score",
    ),
    "infinite-and-finite": (
        "%never = arith.constant 0xFF800000 : f32; %x = arith.select %causal, %a, %never : f32;"
        + adding("%b", "%x"),
        lambda s, c, low: add(TOKEN, hide(CAUSAL, s, -np.inf), low),
        "bias causal",
    ),
}


def check(body, modify, expected, element="f32", low=None, **sharding):
    dtype = DTYPES[element]
    low = dtype(low or ml_dtypes.finfo(dtype).min)
    shapes = dict.fromkeys("kv", "3x2x14x8") | dict.fromkeys(["k4", "v4"], "3x4x14x8")
    shapes |= dict.fromkeys("qy", "3x4x20x8") | dict.fromkeys("stp", "3x4x20x14")
    shapes |= {"five": "3x2x2x14x8", "extra": "3x14"}
    snippet = Snippet(
        " ".join(f"{name}={shape}x{element}" for name, shape in shapes.items()) + " m=3x14xi1",
        "%five = tensor.empty() : !five\n"
        + "".join(map(REPEAT.format, "kv"))
        + product("s", "bhid,bhjd->bhij", "q k4")
        + einsum(
            "t", "bhij,bj,bj->bhij", "s m extra", PRELUDE.format(low=f"{float(low):.17e}") + body
        )
        + "%p = linalg.softmax dimension(3) ins(%t : !t) outs(%t : !t) -> !t\n"
        + product("y", "bhij,bhjd->bhid", "p v4"),
        lambda q, k, v, m, extra: None,
        **sharding,
    )
    raised = succeed(tool("attn-opt"), "--attn-raise", input=snippet.ir).stdout
    (op,) = re.findall(r"attn.sdpa.*", raised)
    found = set(re.findall("bias|allow|captures|causal|window|score|where", op))
    assert found | ({"mean"} if "reduction" in raised else set()) == set(expected.split())

    # On this grid, the products are exact in every type.
    random = np.random.default_rng(0)
    q, k, v = (random.integers(-2, 3, (3, h, n, 8)) / 2 for h, n in [(4, 20), (2, 14), (2, 14)])
    bias = np.where(IS_TOKEN, 0, low).astype(dtype)
    with np.errstate(over="ignore"):
        s = (q @ k.repeat(2, axis=1).mT).astype(dtype)
        t = modify(s, bias[:, None, None], low).astype(np.float64)
    weights = np.exp(t - t.max(axis=-1, keepdims=True))
    exact = weights / weights.sum(axis=-1, keepdims=True) @ v.repeat(2, axis=1)
    arguments = [*(x.astype(dtype) for x in (q, k, v)), IS_TOKEN, bias]
    (actual,) = execute(CPU, snippet, arguments).results
    tolerance = (16 if element == "f32" else 2) * float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(actual, exact, rtol=0, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize("name", CASES)
def test_finite_mask(name):
    check(*CASES[name])


def test_the_mean_of_keys_on_several_ranks():
    shardings = {"q": "[{}, {a}, {b} zigzag, {}]", "v": "[{}, {a}, {b}, {}]"}
    check(*CASES["causal-and-padding"], mesh="a = 2, b = 3", shardings=shardings)


@pytest.mark.parametrize(
    ("name", "element", "low", "expected"),
    [
        ("causal", "f16", None, "causal"),
        ("selected-twice", "f16", None, "allow causal mean"),
        ("causal-and-padding", "bf16", None, "allow causal mean"),
        # In 16 bits these sums round the scores away, and in the op's 32 they would not.
        ("causal-and-padding", "f16", None, "captures score"),
        ("padding-added", "bf16", -1e4, "captures score"),
    ],
)
def test_sixteen_bits(name, element, low, expected):
    check(*CASES[name][:2], expected, element, low)
