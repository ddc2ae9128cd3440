"""Collectives that run in chunks, and rings across nodes, change no result and no byte count."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_backward, check_both_passes, check_forward
from harness.programs import ALL_DYNAMIC, LAYOUTS, Small, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A, in_chunks
from harness.variants import ALL_FEATURES, FEATURES

pytestmark = pytest.mark.devices(CPU)

Split = partial(
    Small, "f32", head_size=8, mesh="x = 2", shardings=on_qkv(split(rows="{x} zigzag")), batch=2
)
# Query heads and K/V heads.
HEADS = [(32, 32), (18, 6), (16, 2), (6, 1), (5, 5)]
NODES = "attn.ranks_per_node = 3"


@pytest.mark.parametrize("heads", HEADS, ids=str)
@pytest.mark.parametrize("strategy", ["all_gather", "all_to_all", "ring"])
def test_chunks_of_heads(device, strategy, heads):
    offsets = (0, 30, 170, 200) if strategy == "ring" else None
    case = Split(heads=heads[0], kv_heads=heads[1], strategy=strategy, offsets=offsets, dlse=True)
    for check in check_forward, check_backward, check_both_passes:
        chunked, whole = check(in_chunks(device), case), check(device, case)
        for field in "bytes_received", "collectives":
            assert chunked.per_rank(field) == whole.per_rank(field)


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("kv_heads", [2, 8])
def test_variants_in_chunks(device, feature, kv_heads):
    case = Split(heads=8, kv_heads=kv_heads, strategy="all_to_all", **FEATURES[feature])
    check_both_passes(in_chunks(device), case)


@pytest.mark.parametrize("gradients", [("dq",), ("dk",), ("dv", "dq")], ids="-".join)
def test_some_gradients_add_up_over_chunks(device, gradients):
    case = Split(heads=8, strategy="all_to_all", gradients=gradients, scale=0.3, passes_scale=True)
    check_backward(in_chunks(device), case)


def test_one_program_has_chunks_only_for_large_calls(device):
    case = Split(heads=8, kv_heads=8, strategy="all_gather", dynamic=ALL_DYNAMIC)
    device = device.compiled_with("--least-pipelined-bytes=50000")
    for queries, keys in [(50, 50), (101, 130), (0, 200), (200, 1)]:
        check_both_passes(device, replace(case, queries=queries, keys=keys))


@pytest.mark.parametrize("length", [2, 100, 700])
def test_documents_have_few_chunks_unless_their_keys_are_huge(device, length):
    case = Split(heads=8, kv_heads=8, strategy="ring", offsets=(0, 70, 650), dynamic=ALL_DYNAMIC)
    device = device.compiled_with("--least-pipelined-bytes=1200")
    check_both_passes(device, replace(case, queries=length, keys=length))


def test_a_gather_holds_two_chunks_at_a_time(device):
    case = Split(heads=8, kv_heads=8, queries=512, keys=512, mesh="x = 8", strategy="all_gather")
    chunked, whole = (check_backward(each, case) for each in (in_chunks(device), device))
    assert max(chunked.per_rank("peak_bytes")) < 0.5 * max(whole.per_rank("peak_bytes"))


@pytest.mark.devices(SM_86, SM_90A)
@pytest.mark.parametrize(
    ("strategy", "fields"),
    [
        ("all_to_all", {"heads": 8, "kv_heads": 2}),
        ("all_to_all", {"heads": 4, "kv_heads": 4, **ALL_FEATURES}),
        ("all_gather", {"heads": 5, "kv_heads": 5}),
        ("ring", {"heads": 6, "kv_heads": 3, "offsets": (0, 30, 100)}),
    ],
)
def test_chunks_on_gpus(device, strategy, fields):
    case = Split(batch=1, head_size=64, strategy=strategy, **fields)
    check_both_passes(in_chunks(device), replace(case, element="bf16"))


def across_nodes(layout="zigzag", **fields):
    shardings = on_qkv(split(rows=f"{{x}} {layout}"))
    return Split(mesh="x = 6", machine=NODES, strategy="ring", shardings=shardings, **fields)


@pytest.mark.parametrize("layout", [*LAYOUTS[:-1], "weights [3, 0, 2, 1, 1, 0]"])
@pytest.mark.parametrize("mask", ["", "causal, bottom_right"])
def test_ring_across_nodes(device, layout, mask):
    case = across_nodes(layout, mask=mask, dynamic=ALL_DYNAMIC)
    for queries, keys in [(96, 96), (131, 77), (1, 40), (3, 3), (0, 9), (9, 0)]:
        check_both_passes(device, replace(case, queries=queries, keys=keys))


@pytest.mark.parametrize("feature", FEATURES)
def test_variants_across_nodes(device, feature):
    check_both_passes(device, across_nodes(**FEATURES[feature]))


@pytest.mark.parametrize("layout", ["", "zigzag"])
@pytest.mark.parametrize("ranks", [9, 12])
def test_more_than_two_nodes(device, ranks, layout):
    check_both_passes(device, replace(across_nodes(layout), mesh=f"x = {ranks}"))


def test_links_show_the_nodes_too(device):
    case = Split(mesh="x = 3, y = 2", shardings=on_qkv(split(rows="{x, y} zigzag")))
    machine = "attn.links = {x = #attn.link<network>}"
    check_both_passes(device, replace(case, machine=machine, strategy="ring"))


@pytest.mark.devices(SM_86, SM_90A)
def test_ring_across_nodes_on_gpus(device):
    check_both_passes(device, replace(across_nodes(head_size=64, batch=1), element="bf16"))
