"""Proves wgmma, TMA, mbarrier and setmaxnreg on PTX that Triton generated, against NumPy."""

import math
import re

import numpy as np
import pytest
import sim_hopper_kernels as kernels
import sim_triton_kernels
from sim_harness import Run
from sim_triton import EPSILONS, PTX_TYPES, Compiled, build, decode, draw

WGMMA = "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1}"
LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
STORE = "cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group"
REDUCE = "cp.reduce.async.bulk.tensor.{}d.global.shared::cta.add.bulk_group"


def descriptor(name: str, *box: int, swizzle: int | None = None) -> str:
    """Gluon takes the width of the swizzle from the type, and Triton chooses one."""
    bits = 8 if name == "fp8e4nv" else 16
    layout = "" if swizzle is None else f",NVMMASharedLayout({swizzle},{bits},2)"
    return f"tensordesc<{name}{list(box)}{layout}>"


def build_attention(
    name: str = "fp16", width: int = 64, tile: int = 64, arch: int = 90
) -> Compiled:
    types = [descriptor(name, 1, tile, width)] * 4 + ["fp32"]
    return build(kernels.causal_attention, types, arch, "scale", WIDTH=width, TILE=tile)


def run_attention(
    compiled: Compiled, name: str = "fp16", width: int = 64, tile: int = 64
) -> tuple[Run, np.ndarray]:
    heads, length, scale = 2, 300, 0.125
    inputs = [draw(name, heads, length, width, seed=seed) for seed in range(3)]
    grid = (math.ceil(length / tile), heads)
    run = compiled.run(grid, *inputs, np.zeros_like(inputs[0]), np.float32(scale), seed=width)
    q, k, v = (decode(x, name) for x in inputs)
    weights = np.tril(np.exp(scale * q @ k.swapaxes(1, 2)))
    return run, weights @ v / weights.sum(2, keepdims=True)


@pytest.mark.parametrize(
    ("name", "width", "tile"), [("fp16", 64, 64), ("bf16", 128, 128), ("bf16", 32, 64)]
)
def test_flash_attention(name: str, width: int, tile: int) -> None:
    compiled = build_attention(name, width, tile)
    compiled.assert_uses(
        WGMMA.format(tile, PTX_TYPES[name]),
        WGMMA.format(width, PTX_TYPES[name]),
        LOAD.format(3),
        STORE.format(3),
        "cvta.param.u64",
        "elect.sync",
        "mbarrier.arrive.expect_tx.shared.b64",
        "mbarrier.try_wait.parity.shared.b64",
        "mbarrier.inval.shared::cta.b64",
        "stmatrix.sync.aligned.m8n8.x4.shared.b16",
    )
    run, expected = run_attention(compiled, name, width, tile)
    np.testing.assert_allclose(decode(run.result[3], name), expected, atol=2 * EPSILONS[name])
    tiles = math.ceil(300 / tile)
    products = 2 * 2 * tiles * (tiles + 1) // 2
    operations = run.kernels["causal_attention"]["tensor_core_operations"]
    assert operations == products * tile * tile * width // (16 * 8 * 16)


@pytest.mark.parametrize(
    ("removed", "replacement", "message"),
    [
        (r"wgmma\.fence\S+;", "", "missing wgmma.fence"),
        (r"wgmma\.wait_group.*;", "", "missing wgmma wait: reads an accumulator"),
        (r"wgmma\.commit_group\S+;", "", "missing wgmma wait: reads an accumulator"),
        (r"mbarrier\.try_wait\S+ complete.*;", "mov.pred complete, 1;", "missing mbarrier wait"),
        (r"fence\.proxy\S+;", "", "missing fence.proxy.async"),
        (r"cp\.async\.bulk\.wait_group.*;", "", "missing bulk wait: the block exits"),
    ],
)
def test_attention_needs_its_synchronisation(removed: str, replacement: str, message: str) -> None:
    compiled = build_attention()
    compiled.ptx = re.sub(removed, replacement, compiled.ptx)
    assert message in run_attention(compiled)[0].error


@pytest.mark.parametrize(
    ("name", "n", "a_form", "b_form", "swizzle"),
    [
        *(("fp16", 64, "plain", "transposed", swizzle) for swizzle in (32, 64, 128)),
        *(("bf16", 128, "transposed", "plain", swizzle) for swizzle in (32, 64, 128)),
        ("fp16", 8, "plain", "plain", 0),
        ("fp16", 256, "registers", "plain", 128),
        ("bf16", 8, "registers", "transposed", 128),
    ],
)
def test_operand_layouts(name: str, n: int, a_form: str, b_form: str, swizzle: int) -> None:
    a, b = draw(name, 64, 64, seed=1), draw(name, 64, n, seed=2)
    expected = decode(a, name) @ decode(b, name)
    a, b = (x.T.copy() if form == "transposed" else x for x, form in ((a, a_form), (b, b_form)))
    # Triton can multiply without a swizzle only by a B of eight columns.
    types = [
        descriptor(name, *a.shape, swizzle=swizzle or 128),
        descriptor(name, *b.shape, swizzle=swizzle),
        "*fp32",
    ]
    compiled = build(kernels.one_product, types, 90, N=n, A_FORM=a_form, B_FORM=b_form)
    compiled.assert_uses(WGMMA.format(n, PTX_TYPES[name]))
    # The hardware calls an operand transposed when k is not contiguous.
    tnsp_a = {"plain": ", 0", "transposed": ", 1", "registers": ""}[a_form]
    assert re.search(rf"(%p\d+|0), 1, 1{tnsp_a}, {int(b_form == 'plain')};", compiled.ptx)
    c = compiled.run((1,), a, b, np.zeros((64, n), np.float32)).result[2]
    np.testing.assert_allclose(c, expected, atol=1e-4)


def test_transposed_staging() -> None:
    compiled = build(kernels.transpose, ["*fp16", descriptor("fp16", 64, 64, swizzle=128)], 90)
    compiled.assert_uses("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16")
    tile = draw("fp16", 64, 64, seed=0)
    run = compiled.run((1,), tile, np.zeros_like(tile))
    np.testing.assert_array_equal(run.result[1], tile.T)
    assert run.kernels["transpose"]["bank_conflicts"] == 0


def test_matmul_fed_by_cp_async() -> None:
    types = ["*fp16", "*fp16", "*fp32", "i32", "i32", "i32"]
    compiled = build(sim_triton_kernels.matmul, types, 90, TILE=128, DEPTH=32, PRECISION="ieee")
    compiled.assert_uses(WGMMA.format(128, "f16"), "cp.async.cg.shared.global")
    assert "wgmma.wait_group.sync.aligned 1;" in compiled.ptx
    a, b = draw("fp16", 96, 208, seed=1), draw("fp16", 208, 80, seed=2)
    run = compiled.run((1,), a, b, np.zeros((96, 80), np.float32), *map(np.int32, (96, 80, 208)))
    np.testing.assert_allclose(run.result[2], decode(a, "fp16") @ decode(b, "fp16"), atol=1e-4)


def build_specialized() -> Compiled:
    types = [descriptor("fp16", 64, 64, swizzle=128)] * 2 + ["*fp32", "i32"]
    return build(kernels.specialized_matmul, types, 90, "steps", STAGES=3)


def run_specialized(compiled: Compiled, seed: int = 0) -> tuple[Run, np.ndarray]:
    a, b = draw("fp16", 128, 640, seed=1), draw("fp16", 640, 64, seed=2)
    run = compiled.run((2,), a, b, np.zeros((128, 64), np.float32), np.int32(10), seed=seed)
    return run, decode(a, "fp16") @ decode(b, "fp16")


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_producer_and_consumers(seed: int) -> None:
    compiled = build_specialized()
    compiled.assert_uses(
        "setmaxnreg.inc.sync.aligned.u32",
        "setmaxnreg.dec.sync.aligned.u32",
        "mbarrier.arrive.shared::cta.b64",
    )
    assert re.search(r"bar\.sync\s+\d+, 128;", compiled.ptx)
    run, expected = run_specialized(compiled, seed)
    np.testing.assert_allclose(run.result[2], expected, atol=1e-3)


def test_one_thread_may_free_a_stage_for_its_warpgroup() -> None:
    compiled = build_specialized()
    head, consumers = compiled.ptx.split("wgmma.fence", 1)
    consumers, count = re.subn(
        r"bar\.sync\s+\d+, 128;(?=[^;]*(;[^;]*){0,8}mbarrier\.arrive\.shared)", "", consumers
    )
    assert count >= 2
    compiled.ptx = f"{head}wgmma.fence{consumers}"
    run, expected = run_specialized(compiled)
    np.testing.assert_allclose(run.result[2], expected, atol=1e-3)


def test_stage_that_is_freed_too_early() -> None:
    compiled = build_specialized()
    compiled.ptx = compiled.ptx.replace("wait_group.sync.aligned 1;", "wait_group.sync.aligned 2;")
    assert "missing wgmma wait: writes shared byte" in run_specialized(compiled)[0].error


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize(
    ("shape", "box", "start", "end"),
    [
        ((100,), (64,), (-8,), (60,)),
        ((20, 12), (16, 32), (-3, -4), (10, 4)),
        ((3, 20, 40), (2, 8, 32), (2, 15, 16), (1, 2, 12)),
        ((3, 4, 9, 16), (2, 2, 8, 16), (-1, 3, 4, 0), (0, 1, 2, 4)),
        ((2, 3, 4, 9, 8), (2, 2, 2, 8, 8), (1, -1, 1, 0, 4), (0, 1, 3, 2, 0)),
    ],
)
def test_boxes_that_overhang(
    shape: tuple[int, ...],
    box: tuple[int, ...],
    start: tuple[int, ...],
    end: tuple[int, ...],
    adds: bool,
) -> None:
    rank = len(shape)
    types = [descriptor("fp32", *box)] * 2 + [("i32",) * rank] * 2
    compiled = build(kernels.move_box, types, 90, ADDS=adds)
    compiled.assert_uses(LOAD.format(rank), (REDUCE if adds else STORE).format(rank))
    source, target = draw("fp32", *shape, seed=1), draw("fp32", *shape, seed=2)
    expected = target.copy()
    for index in np.ndindex(box):
        here, there = tuple(np.add(start, index)), tuple(np.add(end, index))
        if all(np.less(there, shape)):
            is_inside = min(here) >= 0 and all(np.less(here, shape))
            expected[there] = adds * target[there] + (source[here] if is_inside else 0)
    np.testing.assert_array_equal(
        compiled.run((1,), source, target, start, end).result[1], expected
    )


@pytest.mark.parametrize(("width", "swizzle"), [(8, 0), (16, 1), (32, 2), (64, 3), (128, 3)])
def test_swizzle_of_a_box(width: int, swizzle: int) -> None:
    types = [descriptor("fp16", 32, width), "*fp16"]
    compiled = build(kernels.unpack_box, types, 90, ROW=3, COLUMN=8)
    assert compiled.metadata.tensordesc_meta[0]["swizzle"] == swizzle
    source = draw("fp16", 40, 136, seed=0)
    run = compiled.run((1,), source, np.zeros((32, width), np.float16))
    np.testing.assert_array_equal(run.result[1], source[3:35, 8 : 8 + width])


@pytest.mark.parametrize("suffix", ["", ".noinc"])
def test_cp_async_that_signals_an_mbarrier(suffix: str) -> None:
    compiled = build(kernels.reverse_by_copies, ["*fp32"] * 2, 90, INCREMENTS=not suffix)
    compiled.assert_uses(f"cp.async.mbarrier.arrive{suffix}.shared.b64")
    values = draw("fp32", 512, seed=0)
    run = compiled.run((1,), values, np.zeros_like(values))
    np.testing.assert_array_equal(run.result[1], values[::-1])


@pytest.mark.parametrize("a_form", ["plain", "registers"])
def test_eight_bit_products_have_a_short_sum(a_form):
    name = "fp8e4nv"
    a, b = draw(name, 64, 128, seed=1), draw(name, 64, 128, seed=2)
    types = [descriptor(name, 64, 128, swizzle=128)] * 2 + ["*fp32"]
    compiled = build(kernels.one_product, types, 90, N=64, A_FORM=a_form, B_FORM="transposed")
    compiled.assert_uses("wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3")
    c = compiled.run((1,), a, b, np.zeros((64, 64), np.float32)).result[2]
    np.testing.assert_allclose(c, decode(a, name) @ decode(b, name).T, atol=2**-6)
    assert not (c.view(np.uint32) % 1024).any()
