"""attn.shard on integer tensors, where a misplaced element cannot hide in a tolerance."""

import itertools

import pytest

from harness.checks import check_reshard
from harness.reference import held_positions
from harness.tools import CPU, SM_86, simulated

pytestmark = pytest.mark.devices(CPU, SM_86)

LAYOUTS = ["", "zigzag", "striped 3", "weights [1, 0, 5, 2]"]


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(LAYOUTS, 2)))
def test_change_of_layout_moves_only_what_a_rank_lacks(device, before, after):
    shardings = [f"[{{x}} {layout}, {{}}]" for layout in (before, after)]
    execution = check_reshard(device, "x = 4", shardings, (45, 7))

    def lacking(rank):
        return set(held_positions(after, 45, 4, rank)) - set(held_positions(before, 45, 4, rank))

    expected = [len(lacking(rank)) * 7 * 4 for rank in range(4)]
    assert execution.per_rank("bytes_received") == expected


@pytest.mark.parametrize(
    ("before", "after", "collectives", "elements"),
    [
        ("[{x}, {y}]", "[{x}, {y}]", {}, 0),
        ("[{}, {}]", "[{x} zigzag, {y}]", {}, 0),
        ("[{x}, {}]", "[{}, {}]", {"all_gather": 1}, 6 * 24),
        ("[{x}, {y} striped]", "[{x}, {}]", {"all_gather": 1}, 6 * 16),
        ("[{x}, {}]", "[{}, {x}]", {"all_to_all": 1}, 6 * 12),
        ("[{x}, {}]", "[{}, {y}]", {"all_gather": 1}, 6 * 8),
        ("[{x}, {}]", "[{x} striped, {}]", {"send_recv": 1}, 3 * 24),
    ],
)
def test_usual_changes_are_named_collectives(device, before, after, collectives, elements):
    execution = check_reshard(device, "x = 2, y = 3", [before, after], (12, 24))
    assert execution.per_rank("collectives") == [collectives] * 6
    assert execution.per_rank("bytes_received") == [elements * 4] * 6


@pytest.mark.sanitized
@pytest.mark.devices(CPU, SM_86, simulated("sm_89", 2))
@pytest.mark.parametrize("element", ["i1", "i8", "i16", "i32", "i64"])
def test_chain_of_unrelated_shardings(device, element):
    shardings = [
        "[{x, y} zigzag, {}, {}]",
        "[{y}, {x} striped, {}]",
        "[{x} weights [0, 1], {}, {y} striped 2]",
        "[{}, {y, x}, {}]",
    ]
    check_reshard(device, "x = 2, y = 3", shardings, (11, 5, 9), element)


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (5, 2), (64, 33)], ids=str)
def test_dynamic_extents(device, shape):
    shardings = ["[{x} zigzag, {y}]", "[{y} striped, {x}]", "[{}, {x, y}]"]
    check_reshard(device, "x = 2, y = 3", shardings, shape, dynamic=True)
