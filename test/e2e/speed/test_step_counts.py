"""What a distributed step costs beside its products, by count."""

from functools import partial

import pytest

from harness.observer import list_steps
from harness.profile import profile
from harness.programs import GRADIENTS, Attention, on_qkv, split
from harness.tools import SM_90A

RANKS = 8
Step = partial(
    Attention,
    mask="causal",
    gradients=GRADIENTS,
    mesh=f"x = {RANKS}",
    shardings=on_qkv(split(rows="{x} zigzag")),
)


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
    case = Step(heads=16, kv_heads=8, queries=128, keys=128, head_size=16, strategy=strategy)
    program, strides = getattr(case, direction)(), {}
    for name in {*program.arguments, *program.results} - {"lse"}:
        _, heads, _, size = case.shape_of(name)
        strides[name] = [0, size, heads * size, 1]
    for steps in list_steps(SM_90A.with_multiprocessors(1), program, RANKS, strides):
        # The comparison of the calls is a group and a kernel.
        assert 2 + sum(step != "wait" for step in steps.split()) <= most


@pytest.mark.slow
@pytest.mark.parametrize(("direction", "mebibytes"), [("forward", 128), ("backward", 2500)])
def test_a_ring_spends_its_time_in_products(direction, mebibytes):
    """Llama 3 70B. Going forward, the partial softmax moves inside the products' kernels."""
    sizes = {"heads": 64, "kv_heads": 8, "queries": 65536, "keys": 65536, "head_size": 128}
    case = Step(strategy="ring", **sizes)
    counts = profile(case, getattr(case, direction)(), rank=3)
    kernels = [each for each in counts.activities if each.kind != "nccl"]
    assert sum(each.bytes_moved for each in kernels if not each.tensor_flops) <= mebibytes * 2**20
    seconds = sum(each.modelled_seconds for each in kernels if each.tensor_flops)
    assert seconds >= 0.95 * counts.modelled_seconds
