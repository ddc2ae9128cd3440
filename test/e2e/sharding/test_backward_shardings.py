"""The sharded backward pass: each way of summing gradients across ranks, and what it sends."""

from dataclasses import replace

import pytest

from harness import reference
from harness.checks import assert_nothing_travels, check_backward, check_both_passes
from harness.programs import ALL_DYNAMIC, LAYOUTS, Small, on_qkv, split
from harness.tools import CPU, SM_86, simulated

pytestmark = pytest.mark.devices(CPU, SM_86)

# K and V travel in bf16, and their gradients are summed in f32.
ELEMENT_BYTES, SUM_BYTES = 2, 4


def on_keys_and_gradients(sharding):
    return dict.fromkeys(["k", "v", "dk", "dv"], sharding)


def test_split_batch_and_whole_head_groups_need_no_communication(device):
    shardings = {"q": split("{x} striped", "{y}")}
    case = Small(batch=3, mesh="x = 2, y = 2", shardings=shardings, dlse=True)
    assert_nothing_travels(check_both_passes(device, case))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("element", "element_bytes", "sum_bytes"), [("bf16", ELEMENT_BYTES, SUM_BYTES), ("f64", 8, 8)]
)
def test_split_sequence_reduce_scatters(device, element, element_bytes, sum_bytes):
    shardings = {"q": split(rows="{x} zigzag")}
    case = Small(element, queries=180, keys=180, value_size=24, mesh="x = 3", shardings=shardings)
    execution = check_backward(device, replace(case, strategy="all_gather"))

    foreign = case.kv_heads * 120 * (case.head_size + case.value_size)
    assert execution.per_rank("bytes_received") == [foreign * (element_bytes + sum_bytes)] * 3
    assert execution.per_rank("collectives") == [{"all_gather": 2, "reduce_scatter": 2}] * 3


@pytest.mark.parametrize("layout", ["striped 2", "weights [3, 0, 2]"])
def test_uneven_split_of_the_sequence(device, layout):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    case = Small(queries=70, keys=201, mask="causal, bottom_right", mesh="x = 3")
    execution = check_backward(device, replace(case, shardings=shardings, strategy="all_gather"))
    assert execution.per_rank("collectives") == [{"all_gather": 2, "reduce_scatter": 2}] * 3


@pytest.mark.parametrize(
    ("used", "collectives"),
    [
        (("dq",), {"all_gather": 2}),
        (("dk",), {"all_gather": 2, "reduce_scatter": 1}),
        (("dq", "dv"), {"all_gather": 2, "reduce_scatter": 1}),
    ],
)
def test_unused_gradients_are_not_sent(device, used, collectives):
    case = Small(mesh="x = 2", shardings={"q": split(rows="{x}")}, gradients=used)
    execution = check_backward(device, replace(case, strategy="all_gather"))
    assert execution.per_rank("collectives") == [collectives] * 2


@pytest.mark.parametrize("dimension", ["heads", "rows"])
def test_replicated_keys_all_reduce(device, dimension):
    shardings = {"q": split(**{dimension: "{x}"})} | on_keys_and_gradients(split())
    case = Small(kv_heads=1, mesh="x = 4", shardings=shardings)
    execution = check_backward(device, replace(case, strategy="all_gather"))

    # A rank gets three terms of its quarter, and then the other quarters as they are stored.
    quarter = case.keys * (case.head_size + case.value_size) // 4
    assert execution.per_rank("bytes_received") == [3 * quarter * (SUM_BYTES + ELEMENT_BYTES)] * 4
    assert execution.per_rank("collectives") == [{"all_reduce": 2}] * 4


@pytest.mark.sanitized
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cut_head_groups_return_gradients_to_the_owner(device, layout):
    by_heads = split(heads=f"{{x}} {layout}")
    shardings = {"q": by_heads} | on_keys_and_gradients(by_heads)
    case = Small(heads=12, kv_heads=4, mesh="x = 3", shardings=shardings)
    execution = check_backward(device, case)

    fetched = [reference.fetched_heads(case, layout, 3, rank) for rank in range(3)]
    head_elements = case.keys * (case.head_size + case.value_size)
    for rank, received in enumerate(execution.per_rank("bytes_received")):
        held = set(reference.held_positions(layout, case.kv_heads, 3, rank))
        lent = sum(len(held & heads) for heads in fetched)
        assert received == head_elements * (len(fetched[rank]) * ELEMENT_BYTES + lent * SUM_BYTES)
    assert set().union(*execution.per_rank("collectives")) == {"send_recv"}


@pytest.mark.devices(CPU, SM_86, simulated("sm_86", 1))
def test_three_axes_give_the_same_bits_on_every_run(device):
    shardings = {"q": split("{dp}", "{tp}", "{cp} zigzag")}
    case = Small(batch=3, heads=6, kv_heads=3, mesh="dp = 2, cp = 2, tp = 2", shardings=shardings)
    case = replace(case, dlse=True, deterministic=True)
    first, second = (check_both_passes(device.reordered(seed), case).results for seed in (1, 2))
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]


@pytest.mark.parametrize(
    ("batch", "queries", "keys"),
    [(2, 96, 96), (3, 131, 77), (1, 1, 200), (1, 2, 2), (0, 10, 10), (2, 0, 10), (2, 10, 0)],
)
def test_one_library_serves_all_extents(device, batch, queries, keys):
    shardings = on_qkv(split(batch="{x}", rows="{y} zigzag"))
    case = Small(dynamic=ALL_DYNAMIC, mesh="x = 2, y = 3", shardings=shardings)
    check_backward(device, replace(case, batch=batch, queries=queries, keys=keys))
