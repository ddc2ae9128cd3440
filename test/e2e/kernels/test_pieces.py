"""Blocks that are cut into pieces, where a GPU would otherwise stand mostly idle."""

from dataclasses import replace
from functools import partial

import pytest

from harness.checks import check_all_results, check_backward, check_forward, count_by_kernel
from harness.programs import MASKS, DynamicAttention, on_qkv, split
from harness.tools import SM_86, SM_90A

pytestmark = pytest.mark.devices(SM_86, SM_90A)
each_chip = pytest.mark.parametrize("chip", [SM_86, SM_90A], ids=lambda chip: chip.target)

Chunk = partial(DynamicAttention, heads=6, kv_heads=2, queries=50, keys=2500, head_size=16)
Grouped = partial(DynamicAttention, heads=7, queries=450, keys=200, head_size=16)
VARIANTS = {
    "window": {"mask": "causal, bottom_right, window = [1500, 0]"},
    "key_lengths": {"batch": 2, "key_lengths": True, "mask": "causal, bottom_right"},
    "segments": {"segments": True},
    "allow": {"allow": "bhqk"},
    "bias": {"bias": "1hqk", "sinks": True},
    "dropout": {"dropout": 0.25},
    "f32": {"element": "f32", "head_size": 5, "value_size": 70},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


@each_chip
@pytest.mark.parametrize(("multiprocessors", "is_cut"), [(132, True), (1, False)])
def test_keys_are_cut_only_for_an_idle_device(chip, multiprocessors, is_cut):
    kernels = count_by_kernel(
        check_forward, chip.with_multiprocessors(multiprocessors), Chunk(queries=128)
    )
    assert ("attention_chunk" in kernels, "attention_forward" in kernels) == (is_cut, not is_cut)


@each_chip
@pytest.mark.parametrize(("multiprocessors", "is_cut"), [(132, True), (2, False)])
def test_groups_are_cut_only_for_an_idle_device(chip, multiprocessors, is_cut):
    device = chip.with_multiprocessors(multiprocessors)
    kernels = count_by_kernel(check_backward, device, Grouped(keys=256))
    assert ("attention_backward_sum" in kernels) == is_cut


@pytest.mark.sanitized
@pytest.mark.parametrize("queries", [17, 43, 129, 300])
@pytest.mark.parametrize("mask", MASKS)
def test_chunks_of_queries(device, mask, queries):
    check_forward(device, Chunk(queries=queries, mask=mask))


@each_variant
def test_variants_of_a_chunk(device, variant):
    check_forward(device, Chunk(**variant))


def test_more_pieces_than_one_round_of_the_merge_loads(device):
    check_forward(device, Chunk(heads=2, kv_heads=1, queries=19, keys=20_000))


@pytest.mark.sanitized
@pytest.mark.parametrize("multiprocessors", [5, 13, 132])
@pytest.mark.parametrize("mask", MASKS)
def test_pieces_of_a_group(device, mask, multiprocessors):
    """Seven heads do not divide evenly, so pieces start in the middle of a head."""
    check_backward(device.with_multiprocessors(multiprocessors), Grouped(mask=mask))


@each_variant
def test_variants_of_a_group(device, variant):
    check_backward(device, Grouped(**variant))


@pytest.mark.parametrize("gradients", [("dk",), ("dv",), ("dk", "dv")], ids="-".join)
def test_some_gradients_of_a_group(device, gradients):
    check_backward(device, Grouped(head_size=59, value_size=130, gradients=gradients))


@pytest.mark.parametrize("strategy", ["ring", "split_kv"])
def test_pieces_within_the_steps_of_a_strategy(device, strategy):
    sharded = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x} zigzag"))}
    case = Chunk(queries=120, keys=3000, allow="11qk", scale=3, strategy=strategy, **sharded)
    check_all_results(device, replace(case, mask="causal, bottom_right"))


def test_pieces_give_the_same_bits_on_every_run(device):
    case = Grouped(mask="causal", deterministic=True)
    first, second = (check_backward(device.reordered(seed), case).results for seed in (1, 2))
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]
