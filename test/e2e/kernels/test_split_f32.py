"""f32 on the chips that make each product out of three in TF32."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks import sass
from harness.checks import check_all_results, check_both_passes, check_forward, count_by_kernel
from harness.programs import DynamicAttention
from harness.tools import SM_80, SM_86, SM_90A, assemble, execute

pytestmark = pytest.mark.devices(SM_80, SM_90A)

Wide = partial(DynamicAttention, "f32", heads=2, kv_heads=1, queries=150, keys=133, head_size=64)
MAIN_KERNELS = {"attention_forward", "attention_backward_keys", "attention_backward_queries"}
LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize(
    ("head_size", "value_size"),
    [(1, 1), (5, 70), (59, 40), (80, 80), (128, 128), (192, 128), (24, 250), (256, 256)],
)
def test_head_sizes(device, head_size, value_size):
    sizes = {"head_size": head_size, "value_size": value_size}
    check_all_results(device, Wide(mask="causal, bottom_right", dlse=True, **sizes))


@pytest.mark.parametrize("head_size", [64, 128, 256])
def test_kernels_of_a_bias(device, head_size):
    check_all_results(device, Wide(bias="1hqk", head_size=head_size))


@pytest.mark.devices(SM_80)
def test_forced_plan(device):
    check_both_passes(device.compiled_with("--plan=256,48,8"), Wide(head_size=24))


@pytest.mark.parametrize(("queries", "keys"), [(20, 16384), (16384, 20)])
def test_long_sums_of_one_sign(device, queries, keys):
    """What a tensor core cuts off would add up here. One multiprocessor takes few pieces."""
    case = Wide(heads=1, queries=queries, keys=keys, head_size=16)
    arguments = case.draw_for_backward()
    arguments["q"] /= 16
    for name in ("v", "dout"):
        arguments[name] = 1 + np.abs(arguments[name]) / 4
    check_all_results(device.with_multiprocessors(1), case, arguments)


def test_scores_of_one_sign(device):
    case = Wide(head_size=256)
    arguments = case.draw_for_backward()
    for name in ("q", "k"):
        arguments[name] = 1 + np.abs(arguments[name]) / 4
    check_all_results(device, case, arguments)


def run_forward(device, case, arguments):
    return execute(device, case.forward(), [arguments[name] for name in "qkv"]).results


def test_values_that_are_not_finite_stay_in_their_columns(device):
    case = Wide()
    arguments = case.draw()
    expected, _ = run_forward(device, case, arguments)
    # The last NaN has no bit of its fraction in TF32.
    specials = np.uint32([0x7F800000, 0xFF800000, 0x7FFFFFFF, 0x7F800001]).view(np.float32)
    arguments["v"][0, 0, 70, :4] = specials
    arguments["v"][0, 0, 8:10, 4] = specials[:2]
    expected[..., :5] = [np.inf, -np.inf, np.nan, np.nan, np.nan]
    np.testing.assert_array_equal(run_forward(device, case, arguments)[0], expected)


def test_an_infinite_key_is_hidden_by_its_score(device):
    case = Wide()
    arguments = case.draw()
    arguments["q"][..., 3] = -0.1 - np.abs(arguments["q"][..., 3])
    fewer = arguments | {name: arguments[name][:, :, :-1].copy() for name in "kv"}
    expected = check_forward(device, replace(case, keys=case.keys - 1), fewer).results
    arguments["k"][:, :, -1, 3] = np.inf
    for actual, wanted in zip(run_forward(device, case, arguments), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)


def test_the_largest_numbers_stay_finite(device):
    """Rounded to the nearest TF32, they would be infinite."""
    case = Wide()
    arguments = case.draw()
    arguments["q"][..., 0] = np.float32(2.0**-100)
    arguments["k"][..., 0] = 0
    arguments["k"][:, :, 50, 0] = -LARGEST
    arguments["v"][:, :, 50] = LARGEST
    out, _ = run_forward(device, case, arguments)
    others = arguments | {name: np.delete(arguments[name], 50, axis=2) for name in "kv"}
    expected, _ = check_forward(device, replace(case, keys=case.keys - 1), others).results
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.mark.parametrize("head_size", [64, 80, 128])
def test_three_products_and_no_bank_conflicts(head_size):
    case = Wide(queries=256, keys=256, head_size=head_size)
    counts = count_by_kernel(check_both_passes, SM_80.with_multiprocessors(1), case)
    # One operation multiplies 16 x 8 by 8 x 8.
    per_product = 3 * case.heads * case.queries * case.keys * head_size / (16 * 8 * 8)
    for kernel, products in {"forward": 2, "backward_keys": 4, "backward_queries": 3}.items():
        count = counts[f"attention_{kernel}"]
        assert count["tensor_core_operations"] == products * per_product
        loads = [each for each in count["shared_accesses"] if each["opcode"].startswith("ld")]
        assert {each["conflicts"] for each in loads} == {0}, kernel


def read_main_loops(chip, case, folder):
    assemble(folder, case.both_passes().ir, chip.target)
    kernels = sass.read_cubin((folder / "a.cubin").read_bytes())
    return {name: loop for name, each in kernels.items() if (loop := each.find_main_loop())}


@pytest.mark.parametrize("mask", ["", "causal"])
@pytest.mark.parametrize("head_size", [64, 128])
@pytest.mark.parametrize("chip", [SM_80, SM_90A], ids=lambda chip: chip.target)
def test_main_loops_are_lean(chip, head_size, mask, tmp_path):
    loops = read_main_loops(chip, Wide(head_size=head_size, mask=mask), tmp_path)
    assert loops.keys() == MAIN_KERNELS | {"attention_chunk"}
    for name, loop in loops.items():
        assert loop.mix["LDL"] + loop.mix["STL"] == 0, name
        # Three HMMA do the work of 32 FFMA.
        assert len(loop.instructions) <= 16.5 * loop.mix["HMMA"] / 3, name


def test_chips_with_slow_tf32_keep_to_fma(tmp_path):
    assert read_main_loops(SM_86, Wide(), tmp_path) == {}
