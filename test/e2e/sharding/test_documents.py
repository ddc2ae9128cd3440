"""Documents that the host knows: their mask, the rows that travel, and the layout `balanced`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import attnc
from harness import reference
from harness.arguments import draw_offsets
from harness.checks import check_both_passes, check_forward, check_program, decompose
from harness.expectations import expect_both_passes
from harness.programs import ALL_DYNAMIC, LAYOUTS, STRATEGIES, Small, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A, compile_library, fail_to_execute
from harness.variants import ALL_FEATURES, FEATURES

pytestmark = pytest.mark.devices(CPU)

# One document is empty, one has a single token, and one runs on into the second batch entry.
OFFSETS = (0, 7, 7, 8, 61, 130, 200)
Packed = partial(Small, "f32", batch=2, head_size=8, value_size=5, offsets=OFFSETS)


def over(layout, strategy="ring", mesh="x = 3", axes="{x}", **fields):
    shardings = on_qkv(split(rows=f"{axes} {layout}"))
    return Packed(mesh=mesh, shardings=shardings, strategy=strategy, **fields)


@pytest.mark.devices(CPU, SM_86, SM_90A)
@pytest.mark.parametrize("mask", ["causal", "", "window = [150, 20]"])
def test_one_rank(device, mask):
    case = Small(batch=2, head_size=64, mask=mask, dynamic=ALL_DYNAMIC)
    for length, offsets in [(400, (0, 130, 131, 256, 640, 800)), (129, ()), (1, (1,))]:
        check_both_passes(device, replace(case, queries=length, keys=length, offsets=offsets))


@pytest.mark.parametrize("layout", [*LAYOUTS, "balanced"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_new_documents_need_no_new_program(device, strategy, layout):
    case = over(layout, strategy, dynamic=ALL_DYNAMIC, dlse=True)
    for length, offsets in [(100, OFFSETS), (131, (5, 40, 200)), (64, ()), (2, (1,)), (0, (0,))]:
        changed = replace(case, queries=length, keys=length, offsets=offsets)
        assert changed.both_passes().ir == case.both_passes().ir
        check_both_passes(device, changed)


@pytest.mark.parametrize(
    "mask", ["", "window = [9, 30]", "causal, dilated = [[18, 1], [72, 3]]", "dilated = [[32, 1]]"]
)
@pytest.mark.parametrize("separates", [True, False])
def test_masks_under_balanced(device, mask, separates):
    check_both_passes(device, over("balanced", mask=mask, separates=separates))


@pytest.mark.parametrize("feature", FEATURES)
def test_variants_under_balanced(device, feature):
    check_both_passes(device, over("balanced", **FEATURES[feature]))


@pytest.mark.devices(SM_86, SM_90A)
@pytest.mark.parametrize("fields", [{}, ALL_FEATURES], ids=["plain", "everything"])
def test_balanced_on_gpus(device, fields):
    sizes = {"queries": 500, "keys": 500, "head_size": 64, "value_size": 64, "batch": 1}
    case = over("balanced", **fields, **sizes, offsets=(0, 20, 150, 470, 500))
    check_both_passes(device, replace(case, element="bf16"))


@pytest.mark.parametrize(
    "strategy",
    ["ring", "x = ring, y = all_to_all", "x = all_gather, y = ring", "x = split_kv, y = ring"],
)
def test_balanced_over_two_axes(device, strategy):
    check_both_passes(device, over("balanced", strategy, "x = 3, y = 2", "{x, y}"))


@pytest.mark.parametrize(
    "shardings",
    [
        on_qkv(split("{y}", rows="{x} balanced")),
        on_qkv(split(heads="{y} balanced", rows="{x} balanced")),
        on_qkv(split(rows="{y} striped 3")) | {"q": split(rows="{x} balanced")},
        on_qkv(split(rows="{x} balanced")) | {"q": split(rows="{x} striped 5")},
    ],
    ids=["batch", "heads", "striped-keys", "striped-queries"],
)
def test_balanced_beside_other_splits(device, shardings):
    case = Packed(mesh="x = 3, y = 2", shardings=shardings, strategy="ring", heads=6)
    check_both_passes(device, replace(case, mask="window = [20, 3]"))


@pytest.mark.parametrize("case", [Packed(), over("balanced")], ids=["whole", "balanced"])
def test_decomposition(device, case):
    arguments = case.draw_for_backward()
    expectations = expect_both_passes(case, arguments, device)
    check_program(device, decompose(case.both_passes()), arguments, expectations)


def count_needed_bytes(case, parts):
    pairs = reference.final_counts(case, {})[0, 0]
    row_bytes = case.kv_heads * (case.head_size + case.value_size) * 4
    return [np.delete(pairs[own].any(axis=0), own).sum() * row_bytes for own in parts]


@pytest.mark.parametrize("mask", ["causal", "", "causal, window = [25, 0]"])
@pytest.mark.parametrize("layout", ["", "zigzag", "weights [3, 1, 0, 2, 2]"])
def test_exactly_the_needed_rows_travel(device, layout, mask):
    offsets = draw_offsets(1, 400, median=20)
    case = over(layout, mesh="x = 5", batch=1, queries=400, keys=400, mask=mask, offsets=offsets)
    parts = [reference.held_positions(layout, 400, 5, rank) for rank in range(5)]
    needed = count_needed_bytes(case, parts)
    assert check_forward(device, case).per_rank("bytes_received") == needed


def test_documents_within_ranks_need_no_message(device):
    case = over("", batch=1, queries=90, keys=90, offsets=(0, 30, 41, 60, 90))
    for rank in check_both_passes(device, case).ranks:
        assert (rank["bytes_received"], rank["collectives"]) == (0, {})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"offsets": (0, 50, 40)}, "but 40 comes after 50"),
        ({"offsets": (-1, 50)}, "but -1 comes after 0"),
        ({"keys": 90}, "the key length under documents is 90, but must be 100"),
    ],
)
def test_refusals(device, changes, message):
    case = over("balanced", dynamic=ALL_DYNAMIC, **changes)
    program, arguments = case.forward(), case.draw()
    library = compile_library(program.ir, device.target)
    given = [arguments[name] for name in program.arguments]
    assert message in fail_to_execute(device, library, given, len(program.results))


def test_exactly_the_needed_rows_travel_under_balanced():
    offsets = draw_offsets(2, 600, median=20)
    case = over("balanced", mesh="x = 5", batch=1, queries=600, keys=600, offsets=offsets)
    arguments = case.draw()
    q, *_ = (
        attnc.compile(case.forward().ir, target="cpu").functions["main"].split(*arguments.values())
    )
    needed = count_needed_bytes(case, [q.positions(rank)[2] for rank in range(5)])
    assert check_forward(CPU, case).per_rank("bytes_received") == needed
