"""What a distributed step costs beside its products, by count."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from harness.arguments import draw_offsets
from harness.explain import explain, per_rank
from harness.observer import list_steps
from harness.profile import profile
from harness.programs import GRADIENTS, Attention, on_qkv, split
from harness.reference import number_documents
from harness.tools import SM_90A, in_chunks, simulated

RANKS = 8
Step = partial(
    Attention,
    mask="causal",
    gradients=GRADIENTS,
    mesh=f"x = {RANKS}",
    shardings=on_qkv(split(rows="{x} zigzag")),
)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("strategy", "direction", "most"),
    [
        ("ring", "forward", 28),
        ("ring", "backward", 40),
        ("all_to_all", "forward", 32),
        ("all_to_all", "backward", 40),
    ],
)
def test_launches_on_views(strategy, direction, most):
    """Tensors are [B, S, H, D] in memory. One multiprocessor is as full as 132 at full size."""
    case = Step(heads=64, kv_heads=8, queries=128, keys=128, head_size=16, strategy=strategy)
    program, strides = getattr(case, direction)(), {}
    for name in {*program.arguments, *program.results} - {"lse"}:
        _, heads, _, size = case.shape_of(name)
        strides[name] = [0, size, heads * size, 1]
    for steps in list_steps(in_chunks(SM_90A.with_multiprocessors(1)), program, RANKS, strides):
        # The comparison of the calls is a group and a kernel.
        assert 2 + sum(step != "wait" for step in steps.split()) <= most


def llama(ranks=RANKS, layout="zigzag", **fields):
    """Llama 3 70B, with 8,192 tokens for each rank."""
    sizes = {"heads": 64, "kv_heads": 8, "head_size": 128, "mesh": f"x = {ranks}"}
    sizes |= dict.fromkeys(["queries", "keys"], 8192 * ranks)
    return Step(**sizes, shardings=on_qkv(split(rows=f"{{x}} {layout}")), **fields)


def count(case, direction, rank=3, **given):
    gpus = simulated("sm_90", gpus=int(case.mesh.split()[-1]), target="sm_90a")
    in_nodes = gpus.with_simulator_option("--devices-per-node=8")
    return profile(case, getattr(case, direction)(), in_nodes, rank=rank, **given)


def share_outside_products(counts):
    seconds = sum(each.modelled_seconds for each in counts.activities if each.tensor_flops)
    return 1 - seconds / counts.modelled_seconds


@pytest.mark.parametrize(("direction", "mebibytes"), [("forward", 2900), ("backward", 2500)])
def test_a_ring_spends_its_time_in_products(direction, mebibytes):
    counts = count(llama(strategy="ring"), direction)
    kernels = [each for each in counts.activities if each.kind != "nccl"]
    outside = sum(each.bytes_moved for each in kernels if not each.tensor_flops)
    if direction == "forward":
        # The partial softmax moves inside the products' kernels, and each row is read once.
        outside += 2 * sum(each.bytes_written for each in counts.named("attention_forward")[:-1])
    assert outside <= mebibytes * 2**20
    assert share_outside_products(counts) <= 0.05


@pytest.mark.parametrize("direction", ["forward", pytest.param("backward", marks=pytest.mark.slow)])
@pytest.mark.parametrize("strategy", ["all_to_all", "all_gather"])
def test_chunks_of_heads_hide_their_transfers(strategy, direction):
    assert share_outside_products(count(llama(strategy=strategy), direction)) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_ring_across_eight_nodes(direction):
    """One group of heads has an eighth of the products and of the bytes, and is quicker."""
    counts = count(replace(llama(64, strategy="ring"), heads=8, kv_heads=1), direction)
    assert share_outside_products(counts) <= 0.1
    senders = [m for each in counts.named("nccl") for m in each.messages if m.get("from", 0) >= 8]
    # Seven blocks of K and V of 4 MiB, and their gradients in f32. The rest compares the calls.
    blocks = 7 * 4 * 2**20 * (1 if direction == "forward" else 3)
    assert sum(message.bytes for message in senders) <= blocks + 1024


def test_free_multiprocessors_pay(monkeypatch):
    case = replace(llama(strategy="ring"), queries=32768, keys=32768)
    with_margin = count(case, "forward").modelled_seconds
    monkeypatch.setenv("ATTN_TRANSFER_BLOCKS", "0")
    assert with_margin < 0.95 * count(case, "forward").modelled_seconds


@pytest.mark.parametrize("ranks", [8, 32])
def test_documents_are_balanced(ranks):
    ratios = []
    for seed in range(8):
        case = llama(ranks, "balanced", strategy="ring", offsets=draw_offsets(seed, 8192 * ranks))
        flops = per_rank(explain(replace(case.forward(), typical_offsets=case.offsets)), "flops")
        ratios.append(max(flops) / np.mean(flops))
    assert np.mean(ratios) <= 1.05


@pytest.mark.slow
def test_a_balanced_step_is_twice_as_fast_as_a_zigzag_ring_with_ids():
    def time_busiest(case, **given):
        passes = "forward", "backward"
        return sum(count(case, each, None, **given).modelled_seconds for each in passes)

    balanced = llama(layout="balanced", strategy="ring", offsets=draw_offsets(0, 8192 * RANKS))
    ids = np.int32(number_documents(balanced))
    zigzag = llama(strategy="ring", segments=True)
    assert 2 * time_busiest(balanced) <= time_busiest(zigzag, query_ids=ids, key_ids=ids)
