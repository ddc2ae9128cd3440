"""Results in the buffers of arguments, and attn.update_cache."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.programs import LAYOUTS, split
from harness.tools import CPU, SM_86, execute, succeed, tool
from harness.upstream import Snippet, draw, einsum, product

pytestmark = pytest.mark.devices(CPU, SM_86)

UPDATE = "%y = attn.update_cache %cache, %rows at %starts : !cache, !rows, !starts"
CAPACITY = 11


def update(cache, rows, starts):
    result = cache.copy()
    for entry, start in enumerate(starts.tolist()):
        for row in range(rows.shape[2]):
            if start + row >= 0:
                result[entry, :, start + row] = rows[entry, :, row]
    return result


def make_update(sharding, mesh="x = 3", element="bf16", index="i32", **fields):
    cache = f"?6x3x?{CAPACITY}x5x{element}"
    types = f"cache={cache} y={cache} rows=?6x3x?4x5x{element} starts=?6x{index}"
    shardings = {"cache": sharding} | fields.pop("shardings", {})
    return Snippet(types, UPDATE, update, mesh, shardings, aliases={"cache": "y"}, **fields)


def check_update(device, snippet, program=None, count=4):
    """Rows go inside, up to the end, over the start, and as far before it as their type allows."""
    random, element = np.random.default_rng(0), snippet.elements["cache"]
    limits = np.iinfo(snippet.elements["starts"].replace("i", "int"))
    starts = np.array([0, 5, CAPACITY, -2, -count, limits.min], limits.dtype)
    starts = np.minimum(starts, CAPACITY - count)
    cache, rows = (draw(random, (6, 3, length, 5), element) for length in (CAPACITY, count))
    execution = execute(device, program or snippet, [cache, rows, starts])
    (actual,) = execution.results
    np.testing.assert_array_equal(actual, update(cache, rows, starts).astype(actual.dtype))
    return execution, cache.nbytes, rows.nbytes + starts.nbytes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_update_touches_only_the_owner(device, layout):
    execution, cache_bytes, other_bytes = check_update(
        device, make_update(split(rows=f"{{x}} {layout}"))
    )
    assert sum(execution.per_rank("peak_bytes")) == cache_bytes + 3 * other_bytes
    for field in ("bytes_received", "bytes_copied"):
        assert execution.per_rank(field) == [0] * 3


@pytest.mark.parametrize(("element", "index"), [("f64", "i64"), ("i8", "i64"), ("i1", "i32")])
def test_update_of_other_types_and_splits(device, element, index):
    sharding = split(batch="{a}", heads="{b}", rows="{c} striped 2")
    check_update(device, make_update(sharding, "a = 2, b = 2, c = 2", element, index))


@pytest.mark.parametrize("count", [0, 1, 2 * CAPACITY])
def test_update_with_any_number_of_rows(device, count):
    check_update(device, make_update(split(rows="{x} zigzag")), count=count)


@pytest.mark.parametrize("rows", [split(heads="{x}"), split(rows="{x}")])
def test_the_rows_come_to_the_cache(device, rows):
    execution, _, other_bytes = check_update(device, make_update(split(), shardings={"rows": rows}))
    assert 0 < max(execution.per_rank("bytes_received")) < other_bytes


def test_update_in_micro_batches(device):
    sharding = split(batch="{a, micro}", rows="{b} striped")
    snippet = make_update(sharding, "a = 2, b = 2", machine="attn.micro_batches = 2")
    execution, _, _ = check_update(device, snippet)
    assert execution.per_rank("bytes_copied") == [0] * 4


@pytest.mark.parametrize("passes", [[], ["--attn-shard-pipeline"]])
def test_decomposed_update(passes):
    snippet = make_update(split(rows="{x} zigzag"), index="i64")
    ir = succeed(tool("attn-opt"), *passes, "--attn-decompose", input=snippet.ir).stdout
    assert "update_cache" not in ir
    check_update(CPU, snippet, SimpleNamespace(ir=ir, results=["y"]))


def test_updates_in_a_loop_copy_no_cache(device):
    def reference(cache, rows, starts):
        for step in range(3):
            cache = update(cache, rows[step], starts[step])
        return cache

    body = """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %y = scf.for %step = %c0 to %c3 step %c1 iter_args(%old = %cache) -> !y {
          %new = tensor.extract_slice %rows[%step, 0, 0, 0, 0] [1, 2, 1, 2, 4] [1, 1, 1, 1, 1]
              : !rows to !new
          %at = tensor.extract_slice %starts[%step, 0] [1, 2] [1, 1] : !starts to !at
          %next = attn.update_cache %old, %new at %at : !y, !new, !at
          scf.yield %next : !y
        }"""
    types = "cache=2x1x10x4 y=2x1x10x4 rows=3x2x1x2x4 new=2x1x2x4 starts=3x2xi32 at=2xi32"
    shardings = {"cache": split(rows="{x} striped")}
    snippet = Snippet(types, body, reference, "x = 2", shardings, {}, aliases={"cache": "y"})
    assert snippet.check(device).per_rank("bytes_copied") == [0, 0]


EMPTY = "%e = tensor.empty() : !y\n"
# What is hard to compute in the buffer of its own operand.
HAZARDS = {
    "unchanged": ("%y = tensor.cast %x : !y to !y", lambda x, w: x),
    "another": ("%y = tensor.cast %w : !y to !y", lambda x, w: w),
    "elementwise": ("%y = arith.mulf %x, %w : !y", lambda x, w: x * w),
    "transposed": (
        EMPTY + "%y = linalg.transpose ins(%x : !y) outs(%e : !y) permutation = [1, 0]",
        lambda x, w: x.T,
    ),
    "symmetric": (
        EMPTY + einsum("y", "ij,ji->ij", "x x", "%r = arith.addf %a, %b : f32", "e"),
        lambda x, w: x + x.T,
    ),
    "product": (product("y", "ik,kj->ij", "x w"), lambda x, w: x @ w),
    "accumulated": (product("y", "ik,kj->ij", "x w", "x"), lambda x, w: x + x @ w),
    "shifted": (
        """%top = tensor.extract_slice %x[0, 0] [39, 40] [1, 1] : !y to tensor<39x40xf32>
        %y = tensor.insert_slice %top into %x[1, 0] [39, 40] [1, 1] : tensor<39x40xf32> into !y""",
        lambda x, w: np.concatenate([x[:1], x[:-1]]),
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
@pytest.mark.parametrize("splits", ["[{}, {}]", "[{a} zigzag, {}]"])
def test_result_in_the_buffer_of_its_operand(name, splits):
    shardings = {"x": splits}
    types = "x=40x40 w=40x40 y=40x40"
    Snippet(types, *HAZARDS[name], "a = 2", shardings, aliases={"x": "y"}).check(CPU)


def test_swapped_buffers_and_an_old_value(device):
    ir = """!t = tensor<5xi32>
    func.func @main(%a: !t {attn.aliases_result = 0}, %b: !t {attn.aliases_result = 1})
        -> (!t, !t, !t) {
      %sum = arith.addi %a, %b : !t
      return %sum, %a, %b : !t, !t, !t
    }"""
    a, b = np.arange(10, dtype=np.int32).reshape(2, 5)
    execution = execute(device, SimpleNamespace(ir=ir, results="xyz"), [a, b])
    np.testing.assert_array_equal(execution.results, [a + b, a, b])
