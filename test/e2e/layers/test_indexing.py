"""Scans, scatters and slices at offsets that tensors hold: results, and what ranks send."""

from dataclasses import replace

import numpy as np
import pytest

from harness.tools import CPU, SM_86, compile_library, fail_to_execute, succeed, tool
from harness.upstream import Snippet

pytestmark = pytest.mark.devices(CPU, SM_86)

ZEROS = "%zeros = arith.constant dense<0.0> : !y\n"
EMBEDDING = ZEROS + "%y = attn.scatter addf %x into %zeros[%ids, dim 2] : !x, !y, !ids"
READ_OFFSET = """
    %word = tensor.extract %at[] : !at
    %first = arith.index_cast %word : i32 to index
"""


def add_at(start, index, updates, fold=np.add):
    result = start.copy()
    fold.at(result, index, updates)
    return result


def assign(start, index, updates):
    result = start.copy()
    for place, update in zip(index, updates, strict=True):
        result[place] = update
    return result


def embedding_gradient(x, ids):
    return add_at(np.zeros((9, x.shape[2])), ids[..., 0], x)


SNIPPETS = {
    "positions": Snippet(
        "x=3x?50xi64 y=3x?50xi64",
        "%y = attn.scan addi %x along 1 : !y",
        lambda x: x.cumsum(1),
        *("a = 2, b = 2", {"x": "[{a}, {b} zigzag]"}, {"all_gather": 1}),
    ),
    "long-sum": Snippet(
        "x=70001x2 y=70001x2",
        "%y = attn.scan addf %x along 0 : !y",
        lambda x: x.cumsum(0),
        *("a = 2", {"x": "[{}, {a}]"}, {}),
    ),
    "reversed-sum-bf16": Snippet(
        "x=2x300x3xbf16 y=2x300x3xbf16",
        "%y = attn.scan addf %x along 1 reverse : !y",
        lambda x: x[:, ::-1].cumsum(1)[:, ::-1],
    ),
    "maximum": Snippet(
        "x=200xf16 y=200xf16",
        "%y = attn.scan maximumf %x along 0 : !y",
        lambda x: np.maximum.accumulate(x),
    ),
    "flags": Snippet(
        "x=9x4xi1 y=9x4xi1",
        "%y = attn.scan andi %x along 1 : !y",
        lambda x: np.logical_and.accumulate(x, 1),
    ),
    "empty-scan": Snippet(
        "x=2x?0 y=2x?0", "%y = attn.scan mulf %x along 1 : !y", lambda x: x.cumprod(1)
    ),
    "embedding-by-tokens": Snippet(
        "x=3x?37x5 ids=3x?37x1xi64 y=9x5",
        EMBEDDING,
        embedding_gradient,
        *("a = 2, b = 2", {"x": "[{a}, {b} zigzag, {}]", "y": "[{}, {}]"}, {"all_reduce": 1}),
    ),
    "embedding-by-rows": Snippet(
        "x=2x20x130 ids=2x20x1xi32 y=9x130",
        EMBEDDING,
        embedding_gradient,
        *("a = 2, b = 2", {"x": "[{}, {}, {b}]", "y": "[{a} striped 2, {b}]"}, {}),
    ),
    "embedding-into-shards": Snippet(
        "x=4x7x3xbf16 ids=4x7x1xi32 y=9x3xbf16",
        EMBEDDING,
        embedding_gradient,
        *("a = 2", {"x": "[{a}, {}, {}]", "y": "[{a}, {}]"}, {"reduce_scatter": 1}),
    ),
    "many-narrow-terms": Snippet(
        "x=1x20000x2xbf16 ids=1x20000x1xi32 y=9x2xbf16", EMBEDDING, embedding_gradient
    ),
    "initial-value-counts-once": Snippet(
        "w=9x4 x=12x4 ids=12x1xi32 y=9x4",
        "%y = attn.scatter addf %x into %w[%ids, dim 1] : !x, !y, !ids",
        lambda w, x, ids: add_at(w, ids[:, 0], x),
        *("a = 3", {"w": "[{}, {}]", "x": "[{a}, {}]"}),
    ),
    "labels": Snippet(
        "w=6x9 x=6x1 ids=6x1xi64 y=6x9",
        "%y = attn.scatter maximumf %x into %w[dim 0, %ids] : !x, !y, !ids",
        lambda w, x, ids: add_at(w, (np.arange(6), ids[:, 0]), x[:, 0], np.maximum),
        *("a = 2, b = 2", {"w": "[{a}, {b}]"}, {}),
    ),
    "last-one-stays": Snippet(
        "w=9x9xi32 x=200xi32 i=200xi32 j=200xi64 y=9x9xi32",
        "%y = attn.scatter assign %x into %w[%i, %j] : !x, !y, !i, !j",
        lambda w, x, i, j: assign(w, zip(i, j, strict=True), x),
        *("a = 2", {"w": "[{a} zigzag, {}]"}, {}),
    ),
    "outside-is-dropped": Snippet(
        "w=5 x=40 ids=40xi32 y=5",
        "%y = attn.scatter addf %x into %w[%ids] drops_outside : !x, !y, !ids",
        lambda w, x, ids: add_at(w, ids[ids < 5], x[ids < 5]),
    ),
    "update-at-an-offset": Snippet(
        "w=4x16x3xbf16 x=4x5x3xbf16 at=i32 y=4x16x3xbf16",
        READ_OFFSET + "%y = tensor.insert_slice %x into %w[0, %first, 0] [4, 5, 3] [1, 1, 1]"
        " : !x into !y",
        lambda w, x, at: assign(w, [np.s_[:, at : at + 5]], [x]),
        *("a = 2, b = 2", {"w": "[{a}, {b} striped, {}]"}, {}),
    ),
    "slice-at-an-offset": Snippet(
        "w=16x4 at=i32 y=3x4",
        READ_OFFSET + "%y = tensor.extract_slice %w[%first, 0] [3, 4] [2, 1] : !w to !y",
        lambda w, at: w[at : at + 6 : 2],
        *("a = 2", {"w": "[{}, {a}]"}, {}),
    ),
}


@pytest.mark.quick
@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet(device, name):
    SNIPPETS[name].check(device)


@pytest.mark.parametrize("passes", ["--attn-decompose", "--attn-shard-pipeline=decompose=true"])
@pytest.mark.parametrize("name", ["positions", "flags", "embedding-by-rows", "last-one-stays"])
def test_in_linalg(name, passes):
    class Decomposed(Snippet):
        ir = succeed(tool("attn-opt"), passes, input=SNIPPETS[name].ir).stdout

    assert "scan" not in Decomposed.ir
    assert "scatter " not in Decomposed.ir
    fields = {key: getattr(SNIPPETS[name], key) for key in ("types", "body", "reference")}
    Decomposed(**fields).check(CPU)


@pytest.mark.parametrize("index", [-1, 9, 2**40])
def test_an_index_outside_fails_the_call(device, index):
    snippet = replace(SNIPPETS["embedding-by-tokens"], types="x=3x8x5 ids=3x8x1xi64 y=9x5")
    ids = np.zeros((3, 8, 1), np.int64)
    ids[2, 5] = index
    library = compile_library(snippet.ir, device.target)
    message = fail_to_execute(device, library, [np.ones((3, 8, 5), np.float32), ids], 1)
    assert "an index must be inside its tensor" in message
