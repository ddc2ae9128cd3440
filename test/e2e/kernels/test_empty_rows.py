"""Queries, tiles and partial results without a key, and keys that must leave no trace."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness.checks import check_all_results, check_lengths
from harness.programs import DynamicAttention, on_qkv, split
from harness.regions import apply, select
from harness.tools import CPU, SM_86, SM_90A

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

Tiny = partial(DynamicAttention, heads=2, kv_heads=1, head_size=16)
# Each of five features can hide any rows or columns, depending on the arguments alone.
Hiding = partial(
    Tiny,
    bias="bhqk",
    allow="bhqk",
    segments=True,
    score=lambda s, i, j, by_score: select(by_score[i, j], s, -np.inf),
    where=lambda i, j, by_where: by_where[i, j],
    dynamic=("queries", "keys", "by_score", "by_where"),
    dlse=True,
)


def split_in_three(strategy):
    return {"mesh": "x = 3", "shardings": on_qkv(split(rows="{x}")), "strategy": strategy}


def check_each_way_to_hide(device, fields, rows, columns):
    """Shows only the pairs of these rows and columns."""
    shown = rows[:, None] & columns
    nothing_hidden = dict.fromkeys(["by_score", "by_where"], np.ones_like(shown))
    case = Hiding(queries=rows.size, keys=columns.size, captures=nothing_hidden, **fields)
    ways = [
        {"bias": np.where(shown, 0, -np.inf)},
        {"allow": shown},
        {"query_ids": np.where(rows, 0, -1), "key_ids": np.where(columns, 0, -1)},
        {"by_score": shown},
        {"by_where": shown},
    ]
    for way in ways:
        neutral = {"bias": 0, "allow": True, "query_ids": 0, "key_ids": 0}
        results = check_all_results(device, case, case.draw_for_backward(**neutral | way))
        assert np.isneginf(results["lse"][:, :, ~rows]).all()
        for name, kept in {"out": rows, "dq": rows, "dk": columns, "dv": columns}.items():
            assert not results[name][:, :, ~kept].any(), name
        assert not results["dbias"][:, :, ~shown].any()


def check_hidden_parts(device, fields):
    """Only some keys of the last, the first or the middle third are shown."""
    for queries, first_key in [(200, 460), (3, 0), (3, 300)]:
        row, key = np.arange(queries), np.arange(600)
        rows = (row != 1) & ((row < 40) | (row > 195))
        check_each_way_to_hide(device, fields, rows, (first_key <= key) & (key < first_key + 70))


def test_empty_rows_tiles_and_pieces(device):
    check_hidden_parts(device, {})


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
def test_empty_partial_results(device, strategy):
    check_hidden_parts(device, split_in_three(strategy))


def test_padding_leaves_no_trace(device):
    """Equal negative ids are no match, and the rows of padding are huge."""
    case = Tiny(segments=True, queries=200, keys=200)
    ids = np.repeat([-1, 3, -1, -(2**31), 3, 4, -7], [5, 60, 3, 70, 30, 31, 1])
    arguments = case.draw_for_backward(query_ids=ids, key_ids=ids)
    for name in ("v", "dout"):
        arguments[name][:, :, ids < 0] = 1e15
    results = check_all_results(device, case, arguments)
    for name in ("out", "dq", "dk", "dv"):
        assert not results[name][:, :, ids < 0].any(), name


def check_missing_keys(device, case):
    lengths = [-(2**31), 0, 1, 63, 64, 65, 128, 129, 299, 300]
    for queries, filler in [(70, np.nan), (3, np.nan), (70, np.inf)]:
        sized = replace(case, batch=len(lengths), queries=queries, keys=300)
        arguments = sized.draw_for_backward(key_lengths=lengths)
        missing = np.isnan(arguments["k"])
        arguments["k"][missing] = arguments["v"][missing] = filler
        results = check_all_results(device, sized, arguments)
        assert not results["dk"][missing].any()
        assert not results["dv"][missing].any()


@pytest.mark.sanitized
@pytest.mark.parametrize("deterministic", [False, True], ids=["summed", "alone"])
def test_rows_beyond_the_key_lengths_may_hold_anything(device, deterministic):
    check_missing_keys(device, Tiny(key_lengths=True, deterministic=deterministic))


@pytest.mark.devices(SM_86, SM_90A)
def test_rows_beyond_the_key_lengths_in_f32(device):
    check_missing_keys(device, Tiny("f32", key_lengths=True))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("layout", ["", "zigzag", "striped 7"])
def test_key_lengths_move_a_window_around_a_ring(device, layout):
    """The keys that a rank needs then lie far before those that the extents suggest."""
    case = Tiny("f32", key_lengths=True, mask="causal, bottom_right, window = [20, 0]")
    sharded = split_in_three("ring") | {"shardings": on_qkv(split(rows=f"{{x}} {layout}"))}
    check_missing_keys(device, replace(case, **sharded))


def check_sinks_alone(device, case):
    sinks = np.float32([-np.inf, -200, 1.5, 200])
    for queries, keys in [(70, 0), (70, 300), (3, 300)]:
        sized = replace(case, batch=2, heads=4, queries=queries, keys=keys)
        arguments = sized.draw_for_backward(sinks=sinks, key_lengths=[0, min(200, keys)])
        results = check_all_results(device, sized, arguments)
        assert not results["out"][0].any()
        expected = np.broadcast_to(sinks[:, None], (4, queries))
        np.testing.assert_allclose(results["lse"][0], expected, rtol=2 * np.finfo(np.float32).eps)


def test_sinks_without_keys(device):
    check_sinks_alone(device, Tiny(sinks=True, key_lengths=True, dlse=True))


@pytest.mark.devices(CPU)
@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
def test_sinks_count_once_among_partial_results(device, strategy):
    case = Tiny("f32", sinks=True, key_lengths=True, dlse=True, **split_in_three(strategy))
    check_sinks_alone(device, case)


def test_nan_and_inf_at_masked_pairs(device):
    """Above the diagonal the region's value and slope are -inf or NaN, and so is the bias."""
    case = Tiny(
        mask="causal",
        bias="bhqk",
        allow="11qk",
        segments=True,
        score=lambda s, i, j: s * apply("math.log", (i - j + 1).to(s.type)) * 0.25,
        where=lambda j: (j & 7) > 0,
    )
    for queries, keys in [(200, 200), (16, 200)]:
        sized = replace(case, queries=queries, keys=keys)
        arguments = sized.draw_for_backward()
        ids = arguments["query_ids"][0, :, None]
        shown = np.tri(queries, keys, dtype=bool) & arguments["allow"][0, 0]
        shown &= (ids == arguments["key_ids"]) & (ids >= 0) & (np.arange(keys) % 8 > 0)
        arguments["bias"][0, 0, ~shown], arguments["bias"][0, 1, ~shown] = np.nan, np.inf
        assert not check_all_results(device, sized, arguments)["dbias"][:, :, ~shown].any()


def test_nan_beyond_the_edge_of_the_tensors(device):
    """A tile that overhangs evaluates the region at pairs that do not exist."""

    def score(s, i, j):
        room = apply("arith.minsi", i * -1 + 69, j * -1 + 140).to(s.type)
        return s * apply("math.sqrt", room) * 0.125

    check_lengths(device, Tiny(score=score), [(70, 141), (3, 141)])
