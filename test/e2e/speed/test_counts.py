"""What decides a GPU's speed on real calls, by count and at full size."""

import functools
import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import sass
from harness.profile import profile
from harness.programs import GRADIENTS, DynamicAttention, on_qkv, split
from harness.tools import SM_80, SM_90A, assemble
from harness.variants import regions

pytestmark = pytest.mark.quick

Llama = partial(DynamicAttention, heads=32, kv_heads=8, head_size=128, gradients=GRADIENTS)
each_chip = pytest.mark.parametrize(
    ("chip", "multiprocessors"), [(SM_90A, 132), (SM_80, 108)], ids=["H100", "A100"]
)


@each_chip
def test_one_kv_head_fills_the_gpu_backward(chip, multiprocessors):
    """Llama 3 70B on one of eight ranks."""
    case = Llama(heads=8, kv_heads=1, queries=8192, keys=8192, mask="causal")
    (kernel,) = profile(case, case.backward(), chip, multiprocessors).named(
        "attention_backward_keys"
    )
    assert kernel.modelled_busy >= 0.9


@each_chip
@pytest.mark.parametrize("queries", [17, 32, 40, 64, 100, 128, 129, 200, 256])
def test_few_queries_fill_the_gpu(chip, multiprocessors, queries):
    case = Llama(queries=queries, keys=32768, mask="causal, bottom_right")
    (kernel,) = profile(case, None, chip, multiprocessors).named("attention_chunk")
    assert kernel.blocks >= 0.9 * multiprocessors
    # On Hopper, blocks whose rows fill only one consumer end before the others.
    has_light_blocks = chip == SM_90A and queries in (40, 100, 129, 200)
    assert kernel.modelled_busy >= (0.8 if has_light_blocks else 0.9)


def test_dilated_steps_of_a_ring_copy_no_sums():
    ring = {"mesh": "x = 2", "shardings": on_qkv(split(rows="{x}")), "strategy": "ring"}
    case = Llama(queries=1024, keys=1024, mask="causal, dilated = [[1024, 2]]", **ring)
    counts = profile(case, case.backward())
    assert counts.named("attention_backward_keys")
    assert not counts.named("copy") + counts.named("attn_strided_copy")


def test_uneven_tall_blocks_give_way_to_chunks():
    """gpt-oss. Whole blocks would have 192 rows and 64 in turn."""
    case = Llama(heads=64, head_size=64, queries=256, keys=32768, mask="causal, bottom_right")
    assert profile(case).modelled_busy >= 0.9


@each_chip
@pytest.mark.parametrize(("direction", "products"), [("forward", 2), ("backward", 5)])
@pytest.mark.parametrize("given", ["mask", "allow", "bias"])
@pytest.mark.parametrize("head_size", [64, 128])
def test_products_stay_near_the_half_square(
    chip, multiprocessors, head_size, given, direction, products
):
    mask = {given: "causal" if given == "mask" else "11qk"}
    case = Llama(batch=4, queries=1024, keys=1024, head_size=head_size, **mask)
    allowed = np.tri(1024, dtype=bool)[None, None]
    bias = np.where(allowed, np.float32(0), -np.inf)
    program = getattr(case, direction)()
    counts = profile(case, program, chip, multiprocessors, allow=allowed, bias=bias)
    half_square = products * case.batch * case.heads * 1024**2 * head_size
    assert 1 < counts.tensor_flops / half_square <= 1.15


@pytest.mark.parametrize(("sizes", "products"), [((192, 128), (3, 2)), ((256, 256), (4, 2))])
def test_products_of_wide_heads_backward(sizes, products):
    case = Llama(queries=512, keys=512, head_size=sizes[0], value_size=sizes[1])
    pairs = case.heads * case.queries * case.keys
    assert profile(case, case.backward()).tensor_flops == 2 * pairs * np.dot(sizes, products)


def test_a_mask_is_read_once_for_all_heads():
    case = Llama(queries=2048, keys=2048, allow="11qk")
    allowed = np.random.default_rng(0).random((1, 1, 2048, 2048)) < 0.5
    (packing,) = profile(case, allow=allowed).named("attention_pack_mask")
    assert packing.bytes_read == allowed.size


def test_hopper_clears_its_counter_once_for_a_stream():
    case = Llama(queries=4096, keys=4096, mask="causal")
    names = [each.name for each in profile(case, case.both_passes()).activities]
    kernels = ["forward", "backward_prepare", "backward_keys", "backward_convert"]
    assert names == ["memset", *(f"attention_{name}" for name in kernels)]


@each_chip
@pytest.mark.parametrize("kv_heads", [32, 8])
@pytest.mark.parametrize(("direction", "most"), [("forward", 8), ("backward", 16)])
def test_dilated_branches_pack_nothing(chip, multiprocessors, kv_heads, direction, most):
    mask = "causal, dilated = [[1024, 1], [2048, 2], [4096, 4]]"
    case = Llama(kv_heads=kv_heads, queries=16384, keys=16384, mask=mask)
    counts = profile(case, getattr(case, direction)(), chip, multiprocessors)
    # Only a stream's first call has a memset.
    assert len(counts.activities) - len(counts.named("memset")) <= most


def alibi(s, h, i, j, slopes):
    return s + slopes[h] * (j - i).to(s.type)


# Each variant's fields, and the most instructions that it may take for one of plain attention.
VARIANTS = {
    "plain": ({}, 1),
    "allow": ({"allow": "b1qk"}, 1.25),
    "bias": ({"bias": "1hqk"}, 1.35),
    "shared-bias": ({"bias": "b1qk"}, 1.35),
    "dropout": ({"dropout": 0.1}, 1.7),
    "softcap": ({"element": "f16", "softcap": 30.0}, 1.7),
    "alibi": (regions(alibi), 1.25),
    "documents": ({"segments": True}, 1.25),
}


@functools.cache
def read_main_loops(variant, sizes, direction):
    """Returns what ptxas says, and the main loop of each kernel for sm_90a."""
    case = Llama(mask="causal", head_size=sizes[0], value_size=sizes[1])
    program = getattr(replace(case, **VARIANTS[variant][0]), direction)()
    with tempfile.TemporaryDirectory() as folder:
        report = assemble(Path(folder), program.ir, "sm_90a")
        kernels = sass.read_cubin(Path(folder, "a.cubin").read_bytes())
    loops = {name: kernel.find_main_loop() for name, kernel in kernels.items()}
    return report, {name: loop for name, loop in loops.items() if loop and "HGMMA" in loop.mix}


@pytest.mark.parametrize("variant", list(VARIANTS)[1:])
def test_instructions_of_a_variant(variant):
    def count(name):
        _, loops = read_main_loops(name, (128, 128), "forward")
        return loops["attention_forward"].instructions_per_megaflop

    assert count(variant) <= VARIANTS[variant][1] * count("plain")


def list_kernels():
    """The quick ones have all variants at one head size, and plain attention at all."""
    for size in (64, 80, 96, 128, (192, 128), 192, 256):
        for variant in VARIANTS:
            marks = () if variant == "plain" or size == 128 else pytest.mark.slow
            sizes = size if isinstance(size, tuple) else (size, size)
            yield pytest.param(variant, sizes, id=f"{variant}-{sizes[0]}-{sizes[1]}", marks=marks)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(("variant", "sizes"), list(list_kernels()))
def test_no_loop_is_serialised_or_spills(variant, sizes, direction):
    report, loops = read_main_loops(variant, sizes, direction)
    assert not re.findall("Potential Performance Loss.*", report)
    assert loops
    assert not any(loop.mix["LDL"] + loop.mix["STL"] for loop in loops.values())


@pytest.mark.parametrize("target", ["sm_90", "sm_90a"])
def test_no_kernel_touches_memory_before_the_one_ahead_has_ended(target, tmp_path):
    """ptxas takes most loads to be of constant data, and so is free to move them."""
    case = Llama(allow="b1qk", segments=True, key_lengths=True, scale=0.5, passes_scale=True)
    assemble(tmp_path, replace(case, head_size=16, sinks=True).both_passes().ir, target)
    for name, kernel in sass.read_cubin((tmp_path / "a.cubin").read_bytes()).items():
        families = [each.family for each in kernel.instructions]
        before = set(families[: families.index("ACQBULK")])
        assert not before & {"LDG", "LDGSTS", "STG", "ATOMG", "REDG", "UTMALDG", "BRA", "EXIT"}, (
            name
        )
