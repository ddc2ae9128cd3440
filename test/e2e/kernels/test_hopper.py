"""What is particular to the kernels of sm_90a. The usual tests run on them too."""

from dataclasses import replace

import pytest

from harness.checks import check_backward, check_both_passes, check_forward, count_by_kernel
from harness.programs import MASKS, Attention, DynamicAttention, split
from harness.tools import (
    SM_90A,
    compile_library,
    fail_to_execute,
    simulated,
)

pytestmark = pytest.mark.devices(SM_90A)

each_way_to_dq = pytest.mark.parametrize("deterministic", [False, True], ids=["summed", "alone"])


@pytest.fixture
def hopper(device):
    if device.target != "sm_90a":
        pytest.skip("needs the Hopper kernels")
    return device


@pytest.mark.sanitized
@each_way_to_dq
@pytest.mark.parametrize(
    ("element", "head_size", "value_size"),
    [
        ("f16", 1, 1),
        ("bf16", 8, 8),
        ("f16", 96, 96),
        # One warpgroup's half of dQ, and a whole box of K, lie beyond the head size.
        ("bf16", 24, 128),
        ("f16", 128, 40),
        ("bf16", 160, 160),
        ("f16", 24, 250),
    ],
)
def test_gradients_of_padded_heads(hopper, element, head_size, value_size, deterministic):
    sizes = {"queries": 201, "keys": 175, "head_size": head_size, "value_size": value_size}
    case = Attention(element, mask="causal, bottom_right", dlse=True, **sizes)
    check_backward(hopper, replace(case, deterministic=deterministic))


@pytest.mark.parametrize("gradients", [("dq",), ("dk",), ("dv",), ("dq", "dk")], ids="-".join)
@pytest.mark.parametrize("head_size", [128, 256])
def test_some_gradients_of_wide_heads(hopper, head_size, gradients):
    case = Attention(keys=203, head_size=head_size, mask="causal", gradients=gradients)
    check_backward(hopper, case)


@pytest.mark.sanitized
@pytest.mark.parametrize(("head_size", "value_size"), [(16, 24), (59, 59), (128, 128), (256, 200)])
def test_split_sequence_leaves_key_gradients_in_f32(hopper, head_size, value_size):
    sizes = {"queries": 331, "keys": 331, "head_size": head_size, "value_size": value_size}
    sharded = {"mesh": "x = 3", "shardings": {"q": split(rows="{x} zigzag")}}
    case = Attention(mask="causal", strategy="all_gather", **sizes, **sharded)
    execution = check_both_passes(hopper, case)
    assert [each["reduce_scatter"] for each in execution.per_rank("collectives")] == [2] * 3


@pytest.mark.sanitized
@each_way_to_dq
@pytest.mark.parametrize("multiprocessors", [1, 3, 132])
@pytest.mark.parametrize(("queries", "keys"), [(600, 130), (130, 600)])
@pytest.mark.parametrize("mask", MASKS)
def test_blocks_share_out_the_tiles(hopper, mask, queries, keys, multiprocessors, deterministic):
    """Under the masks, blocks with nothing to visit lie between the others."""
    case = DynamicAttention(batch=3, queries=queries, keys=keys, head_size=16, mask=mask)
    device = hopper.with_multiprocessors(multiprocessors)
    check_both_passes(device, replace(case, deterministic=deterministic))


def test_sections_of_heads_with_a_remainder_forward(hopper):
    """The keys and values of three heads are taken to fill the L2 cache."""
    sizes = {"heads": 5, "kv_heads": 5, "queries": 130, "keys": 10_000, "head_size": 256}
    check_forward(hopper, DynamicAttention("f16", mask="causal", **sizes))


def test_sections_of_heads_with_a_remainder_backward(hopper):
    """So are the queries of three heads, with their gradients."""
    sizes = {"heads": 8, "kv_heads": 8, "queries": 4_200, "keys": 130, "head_size": 256}
    case = DynamicAttention("f16", mask="causal, bottom_right", gradients=("dv",), **sizes)
    check_backward(hopper, case)


@each_way_to_dq
@pytest.mark.parametrize(
    "plan", ["128,64,8,1", "128,128,8", "128,64,8,3", "128,48,8,4", "192,32,12,1", "192,64,12,3"]
)
def test_forced_plans(hopper, plan, deterministic):
    case = Attention(queries=400, keys=400, mask="causal", deterministic=deterministic)
    check_both_passes(hopper.with_multiprocessors(2).compiled_with(f"--plan={plan}"), case)


def test_widest_tile(hopper):
    check_forward(hopper.compiled_with("--plan=128,256,8"), Attention(keys=600, head_size=32))


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_wide_elements_ignore_a_forced_plan(hopper, element):
    case = Attention(element, head_size=40, mask="causal")
    check_both_passes(hopper.compiled_with("--plan=192,64,12,3"), case)


@pytest.mark.parametrize("targets", ["sm_90a,sm_90", "sm_90,sm_90a"])
@pytest.mark.parametrize(("chip", "loads_by_threads"), [("sm_90", False), ("sm_100", True)])
def test_only_sm_90_prefers_the_hopper_kernels(chip, targets, loads_by_threads):
    counts = count_by_kernel(check_forward, simulated(chip, target=targets), Attention())
    opcodes = {access["opcode"] for access in counts["attention_forward"]["shared_accesses"]}
    assert any(opcode.startswith("ldmatrix") for opcode in opcodes) == loads_by_threads


@pytest.mark.parametrize("chip", ["sm_89", "sm_100"])
def test_other_chips_refuse_the_hopper_kernels(chip):
    case = Attention()
    library = compile_library(case.forward().ir, "sm_90a")
    error = fail_to_execute(simulated(chip), library, case.draw().values(), 2)
    assert "@main has no code for GPU 0" in error
    assert "it was compiled for sm_90a" in error


def test_ranks_with_and_without_the_hopper_kernels():
    mixed = simulated("sm_90,sm_86", gpus=2, target="sm_90a,sm_86")
    sharded = {"mesh": "x = 2", "shardings": {"q": split(rows="{x} zigzag")}}
    check_both_passes(mixed, Attention(queries=300, keys=300, mask="causal", **sharded))
