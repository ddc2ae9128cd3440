"""Writes into a paged cache, and elements of f8E4M3FN in other ops."""

import numpy as np
import pytest

from harness.checks import assert_nothing_travels, decompose
from harness.ir import DTYPES, Program, tensor_type
from harness.programs import ELEMENT_NAMES, split
from harness.tools import CPU, SM_86, compile_library, execute, fail_to_execute

E4M3 = DTYPES["f8E4M3FN"]
PAGE, HEADS, SIZE = 6, 2, 20
STORAGE = [
    ("bf16", None),
    ("f8E4M3FN", None),
    ("f8E4M3FN", "head_scales"),
    ("f8E4M3FN", "token_scales"),
    ("i8", "head_scales"),
    ("i8", "token_scales"),
]


def draw(stored, scales, is_ragged):
    random = np.random.default_rng(0)
    counts = [70, 0, 1] if is_ragged else [9, 9, 9]
    shape = (1, HEADS, 75, SIZE) if is_ragged else (3, HEADS, 9, SIZE)
    given = {
        "pool": random.integers(-3, 3, (50, HEADS, PAGE, SIZE)).astype(DTYPES[stored]),
        # Some are too large for any code.
        "rows": (random.standard_normal(shape) * 200).astype(DTYPES["bf16"]),
        "starts": np.int32([5, 80, -4 + 4 * is_ragged]),
        "table": np.int32(random.permutation(50)[:45]).reshape(3, 15),
    }
    if is_ragged:
        given["cu"] = np.int32(np.cumsum([2, *counts]))
    if scales:
        shape = (3, HEADS) if scales == "head_scales" else given["pool"].shape[:3]
        given[scales] = np.float32(random.uniform(0.7, 3, shape))
    return given


def write(given, mesh="", pool=None):
    types = {n: tensor_type(x.shape, ELEMENT_NAMES[x.dtype.type]) for n, x in given.items()}
    types |= {"new": types["pool"], "new_scales": types.get("token_scales")}
    aliases = {"pool": "new"} | ({"token_scales": "new_scales"} if "token_scales" in given else {})
    clauses = {"offsets": "cu", "head_scales": "head_scales", "token_scales": "token_scales"}
    program = Program(types, list(given), [], list(aliases.values()), mesh, aliases=aliases)
    program.shardings = {"pool": pool} if pool else {}
    program.body.append(
        f"{program.values(program.results)} = attn.update_pages %pool, %rows at %starts"
        + " through %table"
        + "".join(f" {word}(%{n} : {types[n]})" for word, n in clauses.items() if n in given)
        + f" : {program.types_of(list(given)[:4])}"
        + (f" -> {types['token_scales']}" if "token_scales" in given else "")
    )
    return program


def update(given):
    pool, scales = given["pool"].copy(), given.get("token_scales", np.empty(0)).copy()
    limit = 127 if pool.dtype == np.int8 else 448
    for sequence, start in enumerate(given["starts"]):
        rows = given["rows"][0 if "cu" in given else sequence].astype(np.float32)
        if "cu" in given:
            rows = rows[:, slice(*given["cu"][sequence : sequence + 2])]
        for position in range(max(start, 0), start + rows.shape[1]):
            row = rows[:, position - start]
            place = given["table"][sequence, position // PAGE], slice(None), position % PAGE
            if "token_scales" in given:
                scales[place] = np.maximum(np.abs(row).max(axis=1) / limit, 1e-6)
                row = row / scales[place][:, None]
            if "head_scales" in given:
                row = row / given["head_scales"][sequence][:, None]
            if pool.itemsize == 1:
                row = row.clip(-limit, limit)
            pool[place] = np.rint(row) if pool.dtype == np.int8 else row
    return [pool, scales][: 1 + ("token_scales" in given)]


def check(device, program, given):
    execution = execute(device, program, list(given.values()))
    for actual, expected in zip(execution.results, update(given), strict=True):
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype))
    return execution


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("storage", STORAGE, ids=str)
@pytest.mark.parametrize("pool", [None, split(heads="{x}", rows="{y} striped 2")])
def test_update(device, pool, storage, is_ragged):
    given = draw(*storage, is_ragged)
    assert_nothing_travels(check(device, write(given, "x = 2, y = 2" * bool(pool), pool), given))


@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("storage", STORAGE, ids=str)
@pytest.mark.parametrize("pool", [None, split(rows="{x}")])
def test_decomposed_update(pool, storage, is_ragged):
    given = draw(*storage, is_ragged)
    program = decompose(write(given, "x = 2" * bool(pool), pool))
    assert "update_pages" not in program.ir
    check(CPU, program, given)


@pytest.mark.devices(CPU, SM_86)
@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("table", (0, 3), 50, "a page number is outside the pool"),
        ("table", (2, 0), -1, "a page number is outside the pool"),
        ("starts", 0, 21, "beyond the capacity of the cache"),
        ("cu", 3, 76, "offsets must not fall"),
    ],
)
def test_bad_indices_fail_the_call(device, name, place, value, message):
    given = draw("bf16", None, is_ragged=True)
    given[name][place] = value
    library = compile_library(write(given).ir, device.target)
    assert message in fail_to_execute(device, library, list(given.values()), 1)


@pytest.mark.devices(CPU, SM_86)
def test_conversions_of_e4m3(device):
    """Every code, every tie between two, and the f32s on either side of each."""
    codes = np.arange(256, dtype=np.uint8).view(E4M3).astype(np.float32)
    ties = np.concatenate([(codes[1:] + codes[:-1]) / 2, np.float32([464, 1e30, np.inf, 1e-40])])
    wide = np.concatenate([codes, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    types = {name: tensor_type(wide.shape, "f32") for name in ("x", "z")}
    types["y"] = tensor_type(wide.shape, "f8E4M3FN")
    body = [
        f"%y = arith.truncf %x : {types['x']} to {types['y']}",
        f"%z = arith.extf %w : {types['y']} to {types['z']}",
    ]
    program = Program(types | {"w": types["y"]}, ["x", "w"], body, ["y", "z"])
    # attn-run rounds the second argument.
    for actual in execute(device, program, [wide, wide]).results:
        np.testing.assert_array_equal(actual, wide.astype(E4M3).astype(np.float32))
