"""What only a kernel can see fails the call, with its location and under every sharding."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import attnc
from harness.programs import LAYOUTS, STRATEGIES, Attention, split
from harness.tools import (
    CPU,
    SM_86,
    SM_90A,
    compile_library,
    execute,
    fail_to_execute,
    succeed,
    tool,
)
from harness.upstream import Snippet, einsum

pytestmark = pytest.mark.devices(CPU, SM_86)

ASSERTION = """%eight = arith.constant 8 : index
    %fits = arith.cmpi ult, %row, %eight : index
    cf.assert %fits, "a token below {8}, 100%s"
"""
TABLE = np.arange(24, dtype=np.float32).reshape(8, 3)
SHARDINGS = [{}, {"ids": "[{tp}]"}, {"table": "[{}, {tp}]"}]
SHARDINGS += [{"table": f"[{{tp}} {layout}, {{}}]"} for layout in LAYOUTS]


def look_up(shardings, before="", after="", rest="%y = arith.negf %found : !y"):
    """`after` may define %r from %element."""
    body = f"""%row = arith.index_cast %a : i64 to index
        %column = linalg.index 1 : index
        {before}
        %{"element" if after else "r"} = tensor.extract %table[%row, %column] : !table
        {after}"""
    body = "%e = tensor.empty() : !y\n" + einsum("found", "i->ij", "ids", body, "e") + rest
    types = "ids=5xi64 table=8x3 found=5x3 y=5x3"
    return Snippet(types, body, lambda ids, table: None, "tp = 3", shardings)


def expect_failure(device, program, arguments, cause, op):
    """The location is that of the last line which holds `op`."""
    library = compile_library(program.ir, device.target)
    error = fail_to_execute(device, library, arguments, len(program.results))
    line = max(n for n, text in enumerate(program.ir.splitlines(), 1) if op in text)
    assert re.search(rf"model.mlir:{line}:\d+: (assertion failed: )?{re.escape(cause)}", error), (
        error
    )


@pytest.mark.parametrize("shardings", SHARDINGS)
@pytest.mark.parametrize(
    ("before", "cause", "op"),
    [(ASSERTION, "a token below {8}, 100%s", "cf.assert"), ("", "an index must", "tensor.extract")],
    ids=["asserted", "plain"],
)
def test_token_beyond_the_vocabulary(device, shardings, before, cause, op):
    program = look_up(shardings, before)
    ids = np.array([0, 7, 3, 3, 5])
    np.testing.assert_array_equal(execute(device, program, [ids, TABLE]).results[0], -TABLE[ids])
    for place, token in (4, 8), (0, -100):
        bad = np.where(np.arange(5) == place, token, ids)
        expect_failure(device, program, [bad, TABLE], cause, op)


GUARDS = {
    "select": "%r = arith.select %skips, %zero, %element : f32",
    "or": """%low = arith.cmpf olt, %element, %zero : f32
        %either = arith.ori %low, %skips : i1
        %r = arith.select %either, %zero, %element : f32""",
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_read_that_is_not_used_may_be_outside(device, guard):
    skips = """%ignored = arith.constant -100 : i64
        %zero = arith.constant 0.0 : f32
        %skips = arith.cmpi eq, %a, %ignored : i64"""
    program = look_up({"table": "[{tp}, {}]"}, skips, GUARDS[guard])
    ids = np.array([1, -100, 7, -100, 2])
    (actual,) = execute(device, program, [ids, TABLE]).results
    np.testing.assert_array_equal(actual, -TABLE[ids % 8] * (ids >= 0)[:, None])
    expect_failure(device, program, [ids + 1, TABLE], "an index must", "tensor.extract")


def test_an_assertion_counts_without_a_user(device):
    program = look_up({"ids": "[{tp}]"}, ASSERTION, rest="%y = arith.constant dense<1.0> : !y")
    assert execute(device, program, [np.arange(5), TABLE]).results[0].all()
    expect_failure(device, program, [np.arange(5) * 2, TABLE], "a token below", "cf.assert")


def test_a_lookup_with_an_assertion_is_fused():
    passes = "--attn-shard-pipeline", "--attn-fuse"
    fused = succeed(tool("attn-opt"), *passes, input=look_up({}, ASSERTION).ir).stdout
    assert (fused.count("linalg.generic"), fused.count("a token below")) == (1, 1)


def test_division_by_zero(device):
    body = einsum("y", "i,i->i", "x w", "%r = arith.remsi %a, %b : i32", "x")
    program = Snippet("x=19xi32 w=19xi32 y=19xi32", body, lambda x, w: None)
    x = np.arange(19)
    np.testing.assert_array_equal(
        execute(device, program, [x + 9, x + 1]).results[0], (x + 9) % (x + 1)
    )
    expect_failure(device, program, [x, x[::-1]], "an integer must not be divided", "remsi")


def test_index_that_names_its_loop_twice(device):
    body = """%y = linalg.generic {iterator_types = ["parallel"],
        indexing_maps = [affine_map<(i) -> (i + 1 - 2 * (i mod 2))>, affine_map<(i) -> (i)>]}
        ins(%x : !x) outs(%x : !x) {^bb0(%a: f32, %b: f32): linalg.yield %a : f32} -> !y"""
    program = Snippet("x=? y=?", body, lambda x: None)
    assert execute(device, program, [np.arange(4.0)]).results[0].tolist() == [1, 0, 3, 2]
    expect_failure(device, program, [np.arange(5.0)], "an index of an operand", "linalg.generic")


def decompose(program):
    ir = succeed(tool("attn-opt"), "--attn-decompose", input=program.ir).stdout
    return SimpleNamespace(ir=ir, results=program.results)


def check_key_length(device, case, program, op):
    for length in case.keys + 1, 2**31 - 1:
        arguments = case.draw_for_backward(key_lengths=[3, case.keys, length])
        arguments |= {name: np.zeros(case.shape_of(name)) for name in ("out", "lse")}
        given = [arguments[name] for name in program.arguments]
        expect_failure(device, program, given, "a key length is above", op)


CASE = Attention(batch=3, queries=40, keys=140, key_lengths=True, mask="causal, bottom_right")


@pytest.mark.quick
@pytest.mark.devices(CPU, SM_86, SM_90A)
def test_key_length_above_the_keys(device):
    check_key_length(device, CASE, CASE.forward(), "attn.sdpa")
    check_key_length(device, CASE, CASE.backward(), "attn.sdpa_backward")
    step = replace(CASE, queries=1)
    check_key_length(device, step, step.forward(), "attn.sdpa")


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("entry", [300, 450, 599])
def test_key_length_in_a_batch_that_outnumbers_the_threads(device, entry):
    case = replace(CASE, batch=600, heads=1, queries=20, keys=20, head_size=16)
    arguments = case.draw(key_lengths=[21 * (each == entry) for each in range(case.batch)])
    given = [arguments[name] for name in case.forward().arguments]
    expect_failure(device, case.forward(), given, "a key length is above", "attn.sdpa")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_key_length_under_a_strategy(device, strategy):
    shardings = {"q": split(batch="{a}", rows="{b} zigzag")}
    case = replace(CASE, mesh="a = 2, b = 2", shardings=shardings, strategy=strategy)
    check_key_length(device, case, case.forward(), "attn.sdpa")


def test_key_length_after_decomposing():
    arguments = CASE.draw(key_lengths=[3, 141, 5])
    library = compile_library(decompose(CASE.forward()).ir, "cpu")
    given = [arguments[name] for name in CASE.forward().arguments]
    assert "a key length is above" in fail_to_execute(CPU, library, given, 2)


def make_update(sharding):
    types = "cache=2x1x?x4 y=2x1x?x4 rows=2x1x3x4 starts=2xi64"
    body = "%y = attn.update_cache %cache, %rows at %starts : !cache, !rows, !starts"
    reference = lambda cache, rows, starts: None  # noqa: E731
    return Snippet(types, body, reference, "x = 3", {"cache": sharding}, aliases={"cache": "y"})


def draw_step(last_start):
    return [np.zeros((2, 1, 8, 4), "f4"), np.ones((2, 1, 3, 4), "f4"), np.array([0, last_start])]


@pytest.mark.parametrize(
    "sharding", [split(), split(batch="{x}"), *(split(rows=f"{{x}} {each}") for each in LAYOUTS)]
)
def test_rows_beyond_the_capacity(device, sharding):
    program = make_update(sharding)
    assert execute(device, program, draw_step(5)).results[0][1, 0, 5:].all()
    for start in 6, 2**63 - 1:
        expect_failure(device, program, draw_step(start), "the new rows go beyond", "update_cache")


def test_capacity_after_decomposing():
    program = decompose(make_update(split(rows="{x}")))
    expect_failure(CPU, program, draw_step(6), "the new rows go beyond", "the new rows go beyond")


def test_a_step_that_does_not_fit_leaves_its_cache_and_the_program_usable():
    program = attnc.compile(replace(make_update(split()), mesh="", shardings={}).ir, target="cpu")
    cache, rows, starts = draw_step(6)
    with pytest.raises(attnc.Error, match="capacity"):
        program(cache, rows, starts)
    assert not cache[1].any()
    assert program(cache, rows, np.array([0, 5]))[1, 0, 5:].all()
