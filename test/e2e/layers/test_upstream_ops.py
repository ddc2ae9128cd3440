"""Ops of linalg, tensor, arith, math and scf: their results, and what ranks send for them."""

import numpy as np
import pytest

from harness.explain import explain, per_rank
from harness.tools import CPU, SM_86
from harness.upstream import Snippet, einsum, product

pytestmark = pytest.mark.devices(CPU, SM_86)

NOTHING, ONE_SUM = {}, {"all_reduce": 1}
WHOLE = "[{}, {}]"
MATMUL = product("y", "ik,kj->ij", "x w")
BY_DEPTH = {"x": "[{}, {a}]", "y": WHOLE}


def softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def recur(x, w):
    before = x
    for layer in w:
        x, before = np.tanh(before @ layer), x
    return x - before


SNIPPETS = {
    f"split-depth-{element}": Snippet(
        f"x=37x300x{element} w=300x21x{element} y=37x21x{element}",
        MATMUL,
        lambda x, w: x @ w,
        *("a = 3", BY_DEPTH, ONE_SUM),
    )
    for element in ("f16", "bf16", "f32", "f64")
}
SNIPPETS |= {
    "rank-without-depth": Snippet(
        "x=5x7 w=7x3 y=5x3",
        MATMUL,
        lambda x, w: x @ w,
        *("a = 3", {"x": "[{}, {a} weights [1, 0, 2]]", "y": WHOLE}, ONE_SUM),
    ),
    "initial-value-counts-once": Snippet(
        "x=?9x8xbf16 w=8x6xbf16 z=?9x6xbf16 y=?9x6xbf16",
        "%y = linalg.matmul ins(%x, %w : !x, !w) outs(%z : !z) -> !y",
        lambda x, w, z: x @ w + z,
        *("a = 4", BY_DEPTH, ONE_SUM),
    ),
    "product-in-any-order": Snippet(
        "x=3x5x2x4x6 w=7x6x2x5 y=4x7x2x3",
        product("y", "ikbjl,nlbk->jnbi", "x w"),
        lambda x, w: np.einsum("ikbjl,nlbk->jnbi", x, w),
        *("a = 2", {"w": "[{a} striped, {}, {}, {}]"}, NOTHING),
    ),
    "two-products-share-a-sum": Snippet(
        "x=6x8xbf16 w=8x5xbf16 v=5x8xbf16 s=6x5xbf16 t=5x6xbf16 y=6x5xbf16",
        product("s", "ik,kj->ij", "x w")
        + product("t", "ik,jk->ji", "x v")
        + einsum(
            "y",
            "ij,ji->ij",
            "s t",
            "%c = arith.constant 0.5 : bf16; %h = arith.mulf %c, %b : bf16;"
            "%r = arith.subf %a, %h : bf16",
        ),
        lambda x, w, v: x @ w - 0.5 * x @ v.T,
        *("a = 2", BY_DEPTH, ONE_SUM),
    ),
    "sums-along-different-axes": Snippet(
        "x=6x8 w=8x5 u=6x4 v=4x5 s=6x5 t=6x5 y=6x5",
        product("s", "ik,kj->ij", "x w")
        + product("t", "ik,kj->ij", "u v")
        + "%y = arith.addf %s, %t : !y",
        lambda x, w, u, v: x @ w + u @ v,
        *("a = 2, b = 2", BY_DEPTH | {"u": "[{}, {b}]"}, {"all_reduce": 2}),
    ),
    "weight-is-gathered-for-a-split-batch": Snippet(
        "x=4x3x8 w=8x6 y=4x3x6",
        product("y", "bsk,kj->bsj", "x w"),
        lambda x, w: x @ w,
        *("a = 2", {"x": "[{a}, {}, {}]", "w": "[{a}, {}]"}, {"all_gather": 1}),
    ),
    "global-indices": Snippet(
        "x=?23x35 y=?23x35",
        einsum(
            "y",
            "ij->ij",
            "x",
            "%i = linalg.index 0 : index; %j = linalg.index 1 : index;"
            "%ij = arith.muli %i, %j : index; %n = arith.index_cast %ij : index to i32;"
            "%f = arith.sitofp %n : i32 to f32; %r = arith.addf %a, %f : f32",
            init="x",
        ),
        lambda x: x + np.outer(range(23), range(35)),
        *("a = 3, b = 2", {"x": "[{a} zigzag, {b} striped 4]"}, NOTHING),
    ),
    "softmax-of-split-rows": Snippet(
        "x=5x70 y=5x70",
        "%y = linalg.softmax dimension(1) ins(%x : !x) outs(%x : !y) -> !y",
        softmax,
        *("a = 2, b = 2", {"x": "[{a}, {b}]"}, {"all_gather": 1}),
    ),
    "sum-of-everything": Snippet(
        "x=300x50xbf16 y=bf16",
        einsum("y", "ij->", "x", "%m = math.absf %a : bf16; %r = arith.addf %acc, %m : bf16"),
        lambda x: np.abs(x).sum(),
        *("a = 2", {"x": "[{a}, {}]"}, ONE_SUM),
    ),
    "maximum-of-columns": Snippet(
        "x=9x40 z=40 y=40",
        "%y = linalg.reduce { arith.maximumf } ins(%x : !x) outs(%z : !z) dimensions = [0]",
        lambda x, z: np.maximum(x.max(axis=0), z),
        *("a = 2", {"x": "[{a}, {}]"}, {"all_gather": 1}),
    ),
    "argmax": Snippet(
        "x=19x33 m=19 y=19xi64",
        """
        %low = arith.constant dense<-1.0e30> : !m
        %none = arith.constant dense<0> : !y
        %m, %y = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
            affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>]}
            ins(%x : !x) outs(%low, %none : !m, !y) {
        ^bb0(%a: f32, %top: f32, %at: i64):
          %j = linalg.index 1 : index
          %here = arith.index_cast %j : index to i64
          %wins = arith.cmpf ogt, %a, %top : f32
          %higher = arith.maximumf %a, %top : f32
          %place = arith.select %wins, %here, %at : i64
          linalg.yield %higher, %place : f32, i64
        } -> (!m, !y)""",
        lambda x: x.argmax(axis=1),
        *("a = 2", {"x": "[{a}, {}]"}, NOTHING),
    ),
    "convolution": Snippet(
        "x=24 w=5 y=20",
        "%z = arith.constant dense<0.0> : !y\n"
        "%y = linalg.conv_1d ins(%x, %w : !x, !w) outs(%z : !y) -> !y",
        lambda x, w: np.correlate(x, w),
        *("a = 2", {"x": "[{a}]"}, {"all_gather": 1}),
    ),
    "flags-constants-and-scalars": Snippet(
        "x=2x3xi32 f=2x3xi1 n=i32 y=2x3xi32",
        """
        %table = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : !x
        %flags = arith.constant dense<[[true, false, true], [true, true, false]]> : !f
        %number = tensor.extract %n[] : !n
        %square = arith.muli %number, %number : i32
        %squares = tensor.splat %square : !x
        %both = arith.andi %f, %flags : !f
        %sums = arith.addi %x, %squares : !x
        %y = arith.select %both, %table, %sums : !f, !x""",
        lambda x, f, n: np.where(
            f & [[True, False, True], [True, True, False]], [[1, 2, 3], [4, 5, 6]], x + n * n
        ),
        *("a = 2", {"x": "[{}, {a} striped]"}, NOTHING),
    ),
    "single-elements": Snippet(
        "x=2x3 y=2x3",
        """
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %a = tensor.extract %x[%c1, %c2] : !x
        %b = arith.negf %a : f32
        %list = tensor.from_elements %a, %b, %b, %a, %a, %b : !x
        %changed = tensor.insert %b into %x[%c1, %c1] : !x
        %y = arith.mulf %list, %changed : !y""",
        lambda x: (
            np.where([[0, 0, 0], [0, 1, 0]], -x[1, 2], x) * x[1, 2] * [[1, -1, -1], [1, 1, -1]]
        ),
        *("a = 2", {"x": "[{a}, {}]"}),
    ),
    "thirds-of-a-fused-weight": Snippet(
        "x=5x24 p=5x8 y=5x16",
        """
        %q = tensor.extract_slice %x[0, 8] [5, 8] [1, 1] : !x to !p
        %k = tensor.extract_slice %x[0, 16] [5, 8] [1, 1] : !x to !p
        %y = tensor.concat dim(1) %k, %q : (!p, !p) -> !y""",
        lambda x: np.hstack([x[:, 16:], x[:, 8:16]]),
        *("a = 2", {"x": "[{}, {a} striped 4]"}, NOTHING),
    ),
    "slices-across-ranks": Snippet(
        "x=?6x9 p=?6x3 t=?6x9 y=?6x12",
        """
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0.0 : f32
        %n = tensor.dim %x, %c0 : !x
        %p = tensor.extract_slice %x[0, 1] [%n, 3] [1, 3] : !x to !p
        %t = tensor.insert_slice %p into %x[0, 5] [%n, 3] [1, 1] : !p into !x
        %y = tensor.pad %t low[0, 2] high[0, 1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        } : !t to !y""",
        lambda x: np.pad(np.hstack([x[:, :5], x[:, 1::3], x[:, 8:]]), [(0, 0), (2, 1)]),
        *("a = 2, b = 2", {"x": "[{a} zigzag, {b}]"}, {"all_gather": 1}),
    ),
    "dynamic-reshapes": Snippet(
        "x=?4x?6 t=?6x?4 f=?24 y=?12x2",
        """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %m = tensor.dim %x, %c0 : !x
        %n = tensor.dim %x, %c1 : !x
        %e = tensor.empty(%n, %m) : !t
        %t = linalg.transpose ins(%x : !x) outs(%e : !t) permutation = [1, 0]
        %f = tensor.collapse_shape %t [[0, 1]] : !t into !f
        %all = tensor.dim %f, %c0 : !f
        %half = arith.divui %all, %c2 : index
        %y = tensor.expand_shape %f [[0, 1]] output_shape [%half, 2] : !f into !y""",
        lambda x: x.T.reshape(12, 2),
        *("a = 3", {"x": "[{a}, {}]", "y": "[{a}, {}]"}),
    ),
    "loop-over-layers": Snippet(
        "x=6x8 w=3x8x8 l=8x8 s=6x8 y=6x8",
        """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%now = %x, %before = %x) -> (!x, !x) {
          %l = tensor.extract_slice %w[%i, 0, 0] [1, 8, 8] [1, 1, 1] : !w to !l
          %zeros = arith.constant dense<0.0> : !s
          %s = linalg.matmul ins(%before, %l : !x, !l) outs(%zeros : !s) -> !s
          %next = math.tanh %s : !s
          scf.yield %next, %now : !x, !x
        }
        %y = arith.subf %last#0, %last#1 : !y""",
        recur,
        *("a = 2, b = 2", {"x": "[{a}, {}]", "w": "[{}, {b}, {}]"}),
    ),
}
SNIPPETS |= {
    f"reshape-{name}": Snippet(
        "x=3x20 y=3x5x4",
        "%y = tensor.expand_shape %x [[0], [1, 2]] output_shape [3, 5, 4] : !x into !y",
        lambda x: x.reshape(3, 5, 4),
        *("a = 2", {"x": f"[{{}}, {{a}} {layout}]"}, collectives),
    )
    for name, layout, collectives in [
        ("between-groups", "weights [3, 2]", NOTHING),
        ("of-stripes", "striped 8", NOTHING),
        ("cuts-a-group", "", None),
        ("of-a-zigzag", "zigzag", None),
    ]
}
SNIPPETS |= {
    f"lookup-in-split-{name}": Snippet(
        "ids=2x7xi64 w=9x20xf16 y=2x7x20xf16",
        "%e = tensor.empty() : !y\n"
        + einsum(
            "y",
            "bs->bse",
            "ids",
            "%row = arith.index_cast %a : i64 to index; %column = linalg.index 2 : index;"
            "%r = tensor.extract %w[%row, %column] : !w",
            init="e",
        ),
        lambda ids, w: w[ids],
        *("a = 4", {"w": splits}, collectives),
    )
    for name, splits, collectives in [
        ("rows", "[{a}, {}]", ONE_SUM),
        ("stripes", "[{a} striped, {}]", {"all_gather": 1}),
        ("columns", "[{}, {a} zigzag]", NOTHING),
    ]
}


@pytest.mark.sanitized
@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(device, name):
    SNIPPETS[name].check(device)


@pytest.mark.parametrize("name", [name for name in SNIPPETS if "?" not in SNIPPETS[name].types])
def test_explain_counts_the_bytes_that_are_sent(name):
    snippet = SNIPPETS[name]
    reported = per_rank(explain(snippet), "bytes_received")
    assert reported == snippet.check(CPU).per_rank("bytes_received")
