"""The quality of the GPU kernels and the time to make them, as far as no GPU is needed."""

import re
from dataclasses import replace

import pytest

from harness.checks import check_backward, check_forward, count_by_kernel
from harness.programs import Attention, DynamicAttention, split
from harness.tools import (
    SM_80,
    SM_86,
    SM_89,
    SM_90,
    SM_90A,
    assemble,
    assert_faster_than,
    compile_in,
)

# Not the `device` fixture: these tests need the simulator's counts, and never a real GPU.
CHIPS = [SM_80, SM_86, SM_89, SM_90]
each_chip = pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: chip.target)
each_target = pytest.mark.parametrize("chip", [*CHIPS, SM_90A], ids=lambda chip: chip.target)


def common_case(element, head_size, mask, deterministic=False):
    sizes = {"queries": 512, "keys": 512, "head_size": head_size}
    case = DynamicAttention(element, mask=mask, deterministic=deterministic, **sizes)
    name = f"{element}-{head_size}-{mask or 'full'}{'-deterministic' if deterministic else ''}"
    return pytest.param(case, id=name)


def backward_cases(*kinds):
    return [
        common_case(element, head_size, mask, deterministic)
        for element, mask in kinds
        for head_size in (64, 128)
        for deterministic in (False, True)
    ]


FORWARD_CASES = [
    common_case(element, head_size, mask)
    for element in ("f16", "bf16")
    for head_size in (64, 128)
    for mask in ("", "causal")
]


def backward_kernels(case):
    last = "queries" if case.deterministic else "convert"
    return {f"attention_backward_{name}" for name in ("prepare", "keys", last)}


def assert_no_spills(chip, program, kernels, folder):
    report = assemble(folder, program.ir, chip.target)
    assert kernels <= set(re.findall(r"entry function '(\w+)'", report))
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report


def assert_no_conflicts_in_loop(counts):
    accesses = counts["shared_accesses"]
    # Outside the loop, each warp executes an instruction once.
    once = min((access["executions"] for access in accesses), default=0)
    in_loop = [access for access in accesses if access["executions"] > once]
    if counts["tensor_core_operations"]:
        assert {"ldmatrix", "cp"} <= {access["opcode"].split(".")[0] for access in in_loop}
    assert [access for access in in_loop if access["conflicts"]] == []


@pytest.mark.parametrize("case", FORWARD_CASES)
@each_chip
def test_no_registers_spill(chip, case, tmp_path):
    assert_no_spills(chip, case.forward(), {"attention_forward", "attention_decode"}, tmp_path)


@pytest.mark.parametrize("case", backward_cases(("f16", ""), ("bf16", "causal")))
@each_chip
def test_no_registers_spill_backward(chip, case, tmp_path):
    assert_no_spills(chip, case.backward(), backward_kernels(case), tmp_path)


@pytest.mark.parametrize("case", FORWARD_CASES)
@each_chip
def test_main_loop_has_no_bank_conflicts(chip, case):
    counts = count_by_kernel(check_forward, chip, case)["attention_forward"]
    assert counts["tensor_core_operations"]
    assert_no_conflicts_in_loop(counts)


@pytest.mark.parametrize("case", backward_cases(("bf16", "causal")))
@each_chip
def test_main_loops_have_no_bank_conflicts_backward(chip, case):
    counts = count_by_kernel(check_backward, chip, case)
    assert counts["attention_backward_keys"]["tensor_core_operations"]
    for kernel in backward_kernels(case):
        assert_no_conflicts_in_loop(counts[kernel])


def assert_causal_mask_halves_work(check, chip, case, kernels):
    long = replace(case, queries=2048, keys=2048)
    full, causal = (count_by_kernel(check, chip, replace(long, mask=m)) for m in ("", "causal"))
    for kernel in kernels:
        share = causal[kernel]["tensor_core_operations"] / full[kernel]["tensor_core_operations"]
        assert 0.5 < share < 0.6, kernel


@each_target
def test_causal_mask_skips_empty_tiles(chip):
    case = DynamicAttention(heads=1)
    assert_causal_mask_halves_work(check_forward, chip, case, ["attention_forward"])


@pytest.mark.parametrize(
    ("chip", "deterministic"), [(SM_80, False), (SM_86, True), (SM_90A, False), (SM_90A, True)]
)
def test_causal_mask_skips_empty_tiles_in_both_directions(chip, deterministic):
    case = DynamicAttention(heads=1, deterministic=deterministic)
    kernels = ["attention_backward_keys"] + ["attention_backward_queries"] * deterministic
    assert_causal_mask_halves_work(check_backward, chip, case, kernels)


@pytest.mark.parametrize(
    ("gradients", "deterministic", "products"),
    [
        # Each kernel makes the scores, dP if it needs dS, and one product for each gradient.
        ("dq dk dv", False, {"keys": 5, "convert": 0}),
        ("dq dk dv", True, {"keys": 4, "queries": 3}),
        ("dq dk", False, {"keys": 4, "convert": 0}),
        ("dq dv", False, {"keys": 2, "queries": 3}),
        ("dk dv", False, {"keys": 4}),
        ("dq", False, {"queries": 3}),
        ("dk", False, {"keys": 3}),
        ("dv", False, {"keys": 2}),
    ],
)
@pytest.mark.parametrize("chip", [SM_86, SM_90A], ids=lambda chip: chip.target)
def test_only_used_gradients_are_computed(chip, gradients, deterministic, products):
    used = tuple(gradients.split())
    case = DynamicAttention(queries=256, keys=256, gradients=used, deterministic=deterministic)
    # One operation multiplies 16 x 16 by 16 x 8.
    per_product = case.heads * case.queries * case.keys * case.head_size / (16 * 16 * 8)
    counted = {
        kernel.removeprefix("attention_backward_"): counts["tensor_core_operations"] / per_product
        for kernel, counts in count_by_kernel(check_backward, chip, case).items()
    }
    assert counted == {"prepare": 0} | products


@pytest.mark.timed
@each_target
def test_one_op_compiles_in_under_three_seconds(chip, tmp_path):
    sharded = {"mesh": "cp = 2, tp = 2", "shardings": {"q": split("{}", "{tp}", "{cp} zigzag")}}
    sizes = {"heads": 32, "kv_heads": 8, "queries": 8192, "keys": 8192, "head_size": 128}
    program = Attention(mask="causal", **sizes, **sharded).forward()
    options = f"--target={chip.target}", "-o", "libmodel.so"
    assert_faster_than(3, lambda: compile_in(tmp_path, program.ir, *options))


# PTX statements that the kernels take without any code for variants.
PLAIN_SIZES = {
    "sm_86": {"decode": 2419, "merge": 527, "forward": 2219, "backward_keys": 2262},
    "sm_90a": {"forward": 2699, "backward_prepare": 758, "backward_keys": 2694},
}


@pytest.mark.parametrize("target", PLAIN_SIZES)
def test_plain_kernels_pay_nothing_for_variants(target, tmp_path):
    program = DynamicAttention(head_size=128, mask="causal").both_passes()
    compile_in(tmp_path, program.ir, f"--target={target}", "--emit=ptx", "-o", "a.ptx")
    kernels = (tmp_path / "a.ptx").read_text().split(".entry attention_")[1:]
    sizes = {kernel.partition("(")[0]: kernel.count(";") for kernel in kernels}
    for name, bound in PLAIN_SIZES[target].items():
        # Another patch release of LLVM may differ by a few.
        assert sizes[name] <= bound * 1.005, name
