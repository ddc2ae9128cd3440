"""Sharded attention: the results never change, and only what must travel does."""

from dataclasses import replace

import pytest

from harness import reference
from harness.checks import assert_nothing_travels, check_forward, check_program
from harness.expectations import expect
from harness.programs import ALL_DYNAMIC, LAYOUTS, Small, on_qkv, split
from harness.tools import (
    CPU,
    SM_86,
    compile_library,
    fail_to_execute,
    simulated,
)

pytestmark = pytest.mark.devices(CPU, SM_86)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_split_batch_needs_no_communication(device, layout):
    case = Small(batch=7, mesh="x = 3", shardings={"q": split(batch=f"{{x}} {layout}")})
    assert_nothing_travels(check_forward(device, case))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_split_heads_need_no_communication(device, layout):
    shardings = {"q": split(heads=f"{{x}} {layout}")}
    case = Small(heads=7, kv_heads=7, mesh="x = 3", shardings=shardings)
    assert_nothing_travels(check_forward(device, case))


def test_whole_head_groups_need_no_communication(device):
    case = Small(heads=12, kv_heads=4, mesh="x = 2", shardings=on_qkv(split(heads="{x}")))
    assert_nothing_travels(check_forward(device, case))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("heads", [8, 12])
def test_cut_head_groups_fetch_only_the_heads_that_a_rank_lacks(device, heads, layout):
    shardings = on_qkv(split(heads=f"{{x}} {layout}"))
    case = Small(heads=heads, kv_heads=4, mesh="x = 3", shardings=shardings)
    head_bytes = case.keys * (case.head_size + case.value_size) * 2
    received = check_forward(device, case).per_rank("bytes_received")
    lacking = [reference.fetched_heads(case, layout, 3, rank) for rank in range(3)]
    assert received == [len(each) * head_bytes for each in lacking]


def test_cut_head_groups_with_inferred_keys(device):
    case = Small(heads=6, kv_heads=2, mesh="x = 4", shardings={"q": split(heads="{x}")})
    check_forward(device, case)


@pytest.mark.sanitized
@pytest.mark.parametrize("layout", [*LAYOUTS, "striped 64"])
def test_split_sequence_gathers_keys_and_values(device, layout):
    shardings = {"q": split(rows=f"{{x}} {layout}")}
    case = Small(queries=331, keys=331, value_size=24, mesh="x = 3", shardings=shardings)
    execution = check_forward(device, replace(case, strategy="all_gather"))

    row_bytes = case.kv_heads * (case.head_size + case.value_size) * 2
    held = [len(reference.held_positions(layout, case.keys, 3, rank)) for rank in range(3)]
    assert execution.per_rank("bytes_received") == [(case.keys - own) * row_bytes for own in held]
    assert execution.per_rank("collectives") == [{"all_gather": 2}] * 3


@pytest.mark.parametrize(("queries", "keys"), [(70, 260), (260, 70)])
@pytest.mark.parametrize("layout", ["zigzag", "striped 8"])
def test_bottom_right_uses_the_whole_lengths(device, layout, queries, keys):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    case = Small(mask="causal, bottom_right", mesh="x = 2", shardings=shardings)
    check_forward(device, replace(case, queries=queries, keys=keys, dynamic=ALL_DYNAMIC))


def test_split_queries_with_whole_keys_need_no_communication(device):
    shardings = {"q": split(rows="{x} zigzag"), "k": split(), "v": split()}
    assert_nothing_travels(check_forward(device, Small(mesh="x = 2", shardings=shardings)))


@pytest.mark.devices(CPU)
def test_zigzag_balances_causal_work(device):
    shardings = {"q": split(rows="{x} zigzag")}
    case = Small(heads=1, kv_heads=1, queries=2048, keys=2048, mesh="x = 4", shardings=shardings)
    scores = check_forward(device, case).per_rank("scores_computed")
    # Tiles need not line up with the chunks. A contiguous split would give a ratio near 7.
    assert max(scores) < 1.05 * min(scores)
    assert sum(scores) < 0.6 * 2048**2


@pytest.mark.devices(CPU, SM_86, simulated("sm_80", 1), simulated("sm_80,sm_86,sm_90"))
@pytest.mark.parametrize(
    "sharding",
    [
        split("{dp}", "{tp}", "{cp} zigzag"),
        split("{tp}", "{cp}", "{dp} striped 4"),
        split(heads="{dp}", rows="{tp, cp} zigzag"),
        split("?", "?", "{cp}"),
    ],
)
def test_three_axes(device, sharding):
    check_forward(device, Small(batch=3, mesh="dp = 2, cp = 2, tp = 2", shardings={"q": sharding}))


@pytest.mark.parametrize("dimension", ["batch", "heads", "rows"])
def test_idle_ranks(device, dimension):
    shardings = on_qkv(split(**{dimension: "{x}"}))
    check_forward(device, Small(batch=2, queries=3, keys=3, mesh="x = 6", shardings=shardings))


MISMATCHES = {
    "layouts": {"q": split(rows="{x} zigzag"), "k": split(rows="{x}"), "v": split(rows="{y}")},
    "dimensions": {"q": split(heads="{x}"), "k": split(rows="{x}"), "v": split(batch="{x}")},
    "axes": {"q": split("{x}", "{y}"), "k": split("{y}", "{x}"), "v": split(rows="{y, x}")},
    "features": {"q": split(features="{x}"), "v": split(features="{y} striped")},
    "only-keys": {"k": split(heads="{y}", rows="{x} striped")},
    "only-result": {"out": split(heads="{x}", rows="{y} zigzag")},
    "results": {"q": split(rows="{x, y}"), "out": split(heads="{y}"), "lse": "[{x}, {}, {}]"},
}


@pytest.mark.parametrize("shardings", MISMATCHES.values(), ids=MISMATCHES)
def test_operands_that_disagree(device, shardings):
    check_forward(device, Small(batch=3, mesh="x = 2, y = 2", shardings=shardings))


def test_pins_exchange_the_sequence_split_for_a_head_split(device):
    by_rows, by_heads = split(rows="{x}"), split(heads="{x}")
    case = Small(mesh="x = 2", shardings=on_qkv(by_rows) | {"out": by_rows})
    program = replace(case.forward(), body=[], results=["out"])
    for name in "qkv":
        program.add_shard(f"{name}_heads", name, by_heads)
    program.add_op(["out", "lse"], "attn.sdpa", ["q_heads", "k_heads", "v_heads"], case.attributes)

    arguments = case.draw()
    expectations = expect(reference.forward, case, arguments)
    execution = check_program(device, program, arguments, expectations)
    assert execution.per_rank("collectives") == [{"all_to_all": 4}] * 2


DYNAMIC = Small(
    dynamic=ALL_DYNAMIC,
    mesh="x = 2, y = 3",
    shardings=on_qkv(split(batch="{x}", rows="{y} zigzag")),
)


@pytest.mark.parametrize(
    ("batch", "queries", "keys"),
    [(2, 96, 96), (3, 131, 77), (1, 1, 200), (0, 10, 10), (2, 0, 10), (2, 10, 0)],
)
def test_one_library_serves_all_extents(device, batch, queries, keys):
    check_forward(device, replace(DYNAMIC, batch=batch, queries=queries, keys=keys))


@pytest.mark.parametrize(
    ("tensor", "extents", "message"),
    [
        ("k", {"batch": 5}, "the batch size of operand 1 is 5, but must be 1"),
        ("v", {"keys": 99}, "the key length of operand 2 is 99, but must be 100"),
    ],
)
def test_extents_that_disagree_are_an_error(device, tensor, extents, message):
    arguments = DYNAMIC.draw() | replace(DYNAMIC, **extents).draw([tensor])
    library = compile_library(DYNAMIC.forward().ir, device.target)
    assert message in fail_to_execute(device, library, arguments.values(), 2)
