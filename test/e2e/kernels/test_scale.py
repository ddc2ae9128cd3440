"""The scale as a kernel's parameter, and as an argument of the program."""

from functools import partial

import pytest

from harness.checks import check_all_results, check_program, decompose
from harness.expectations import expect_both_passes
from harness.programs import STRATEGIES, DynamicAttention, on_qkv, split
from harness.tools import CPU, SM_86, SM_90A, compile_in

pytestmark = pytest.mark.devices(CPU, SM_86, SM_90A)

Passed = partial(DynamicAttention, head_size=16, mask="causal, bottom_right", passes_scale=True)
VARIANTS = {
    "plain": {},
    "f64": {"element": "f64"},
    "softcap": {"element": "f16", "softcap": 2.0},
    "bias": {"bias": "1hqk"},
    "allow": {"allow": "11qk", "sinks": True},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


@pytest.mark.parametrize("scale", [0.375, -0.25, 0.0, 2.0**-120, 5.0])
@pytest.mark.parametrize(("queries", "keys"), [(150, 150), (2, 700), (40, 2500)])
def test_any_value_of_an_argument(device, scale, queries, keys):
    check_all_results(device, Passed(scale=scale, queries=queries, keys=keys))


@each_variant
def test_an_argument_beside_variants(device, variant):
    check_all_results(device, Passed(scale=0.375, **variant))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("variant", ["plain", "softcap"])
def test_an_argument_under_each_strategy(device, strategy, variant):
    sharded = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x} zigzag"))}
    check_all_results(
        device, Passed(scale=0.375, strategy=strategy, **sharded, **VARIANTS[variant])
    )


@pytest.mark.devices(CPU)
@each_variant
def test_an_argument_decomposes(device, variant):
    case = Passed(scale=0.375, queries=20, keys=30, **variant)
    arguments = case.draw_for_backward()
    expectations = expect_both_passes(case, arguments, device)
    check_program(device, decompose(case.both_passes()), arguments, expectations)


@pytest.mark.parametrize("target", ["sm_86", "sm_90a"])
def test_ops_that_differ_in_their_scale_share_kernels(target, tmp_path):
    def count_kernels(*scales):
        programs = [DynamicAttention(head_size=16, scale=each).both_passes() for each in scales]
        functions = [each.ir.replace("@main", f"@f{index}") for index, each in enumerate(programs)]
        compile_in(
            tmp_path, "\n".join(functions), f"--target={target}", "--emit=ptx", "-o", "a.ptx"
        )
        return (tmp_path / "a.ptx").read_text().count(".entry")

    assert count_kernels(0.1, 0.2, 0.3) == count_kernels(0.1)
