"""Proves the simulator on PTX that Triton generated, against NumPy."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import sim_triton_kernels as kernels
from sim_harness import Run
from sim_triton import EPSILONS, PTX_TYPES, Compiled, build, decode, draw, encode

MMA = "mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32"
LDMATRIX = "ldmatrix.sync.aligned.m8n8.{}.shared.b16"


def build_matmul(name: str, tile: int = 64, depth: int = 32, precision: str = "ieee") -> Compiled:
    types = [f"*{name}", f"*{name}", "*fp32", "i32", "i32", "i32"]
    return build(kernels.matmul, types, unaligned="m", TILE=tile, DEPTH=depth, PRECISION=precision)


def run_matmul(compiled: Compiled, name: str, tile: int = 64) -> tuple[Run, np.ndarray]:
    m, n, k = 100, 80, 208
    a, b = draw(name, m, k, seed=1), draw(name, k, n, seed=2)
    grid = (math.ceil(m / tile), math.ceil(n / tile))
    run = compiled.run(grid, a, b, np.zeros((m, n), np.float32), *map(np.int32, (m, n, k)))
    return run, decode(a, name) @ decode(b, name)


@pytest.mark.parametrize("name", ["fp16", "bf16"])
def test_pipelined_matmul(name: str) -> None:
    compiled = build_matmul(name)
    compiled.assert_uses(
        MMA.format(PTX_TYPES[name]),
        LDMATRIX.format("x4"),
        LDMATRIX.format("x4.trans"),
        "cp.async.commit_group",
        "cp.async.wait_group",
        "bar.sync",
    )
    # The ragged k makes the answer depend on the zeros that a source size of 0 leaves.
    assert re.search(r"cp\.async\.cg\.shared\.global .*, 0x10, %r\d+;", compiled.ptx)
    run, expected = run_matmul(compiled, name)
    np.testing.assert_allclose(run.result[2], expected, atol=1e-4)
    blocks, steps, tiles_in_a_step = 4, 7, (64 // 16) * (64 // 8) * (32 // 16)
    assert run.kernels["matmul"]["tensor_core_operations"] == blocks * steps * tiles_in_a_step
    # A and B are each read twice, and C is written once.
    assert run.kernels["matmul"]["global_sectors"] == (2 * 2 * (100 + 80) * 208 + 4 * 8000) / 32


def test_matmul_with_small_tiles() -> None:
    compiled = build_matmul("fp16", tile=16, depth=16)
    compiled.assert_uses(LDMATRIX.format("x2.trans"), "cp.async.ca.shared.global")
    run, expected = run_matmul(compiled, "fp16", tile=16)
    np.testing.assert_allclose(run.result[2], expected, atol=1e-4)


def test_matmul_without_tensor_cores() -> None:
    compiled = build_matmul("fp32", tile=32, depth=16)
    compiled.assert_uses("fma.rn.f32", "ld.shared.v4.b32", "shfl.sync.idx.b32")
    run, expected = run_matmul(compiled, "fp32", tile=32)
    np.testing.assert_allclose(run.result[2], expected, atol=1e-4)


def test_matmul_in_tf32() -> None:
    compiled = build_matmul("fp32", precision="tf32")
    compiled.assert_uses("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
    run, expected = run_matmul(compiled, "fp32")
    assert 1e-3 < np.abs(run.result[2] - expected).max() < 0.1


@pytest.mark.parametrize(
    ("removed", "message"),
    [(r"bar\.sync\s+0;", "missing barrier"), (r"cp\.async\.wait_group\s+\d;", "missing copy wait")],
)
def test_matmul_needs_its_synchronisation(removed: str, message: str) -> None:
    compiled = build_matmul("fp16")
    compiled.ptx = re.sub(removed, "", compiled.ptx)
    assert message in run_matmul(compiled, "fp16")[0].error


@pytest.mark.parametrize(
    ("name", "arch", "width", "tile", "opcodes"),
    [
        ("fp16", 80, 64, 64, ["cp.async.cg.shared.global"]),
        ("bf16", 86, 128, 64, ["cp.async.cg.shared.global"]),
        ("bf16", 89, 16, 32, ["cp.async.ca.shared.global"]),
        ("bf16", 89, 16, 64, ["bar.warp.sync"]),
        ("fp16", 120, 64, 64, ["add.f32x2", "sub.f32x2"]),
    ],
)
def test_flash_attention(name: str, arch: int, width: int, tile: int, opcodes: list[str]) -> None:
    heads, length, scale = 2, 150, 0.125
    types = [f"*{name}"] * 4 + ["*fp32", "fp32", "i32"]
    compiled = build(kernels.causal_attention, types, arch, "scale length", WIDTH=width, TILE=tile)
    compiled.assert_uses(
        MMA.format(PTX_TYPES[name]),
        LDMATRIX.format("x4"),
        LDMATRIX.format("x4.trans"),
        "shfl.sync.bfly.b32",
        "ex2.approx.f32",
        f"cvt.rn.{PTX_TYPES[name]}x2.f32",
        "bar.sync",
        *opcodes,
    )
    inputs = [draw(name, heads, length, width, seed=seed) for seed in range(3)]
    outputs = [np.zeros_like(inputs[0]), np.zeros((heads, length), np.float32)]
    run = compiled.run(
        (math.ceil(length / tile), heads),
        *inputs,
        *outputs,
        np.float32(scale),
        np.int32(length),
        seed=arch,
    )

    q, k, v = (decode(x, name) for x in inputs)
    weights = np.tril(np.exp(scale * q @ k.swapaxes(1, 2)))
    expected = weights @ v / weights.sum(2, keepdims=True)
    np.testing.assert_allclose(decode(run.result[3], name), expected, atol=2 * EPSILONS[name])
    np.testing.assert_allclose(run.result[4], np.log(weights.sum(2)), atol=1e-5)
    # Triton swizzles full-width tiles to that end.
    if width >= 64:
        assert run.kernels["causal_attention"]["bank_conflicts"] == 0


def test_matmul_that_stores_through_stmatrix() -> None:
    # On sm_90, where stmatrix begins, Triton would multiply with wgmma.
    compiled = build(
        kernels.matmul, ["*fp16"] * 3 + ["i32"] * 3, arch=120, TILE=64, DEPTH=32, PRECISION="ieee"
    )
    compiled.assert_uses("stmatrix.sync.aligned.m8n8.x4.shared.b16")
    a, b = draw("fp16", 64, 64, seed=1), draw("fp16", 64, 64, seed=2)
    c = compiled.run((1,), a, b, np.zeros_like(a), *[np.int32(64)] * 3).result[2]
    np.testing.assert_allclose(c, decode(a, "fp16") @ decode(b, "fp16"), rtol=2.0**-10, atol=1e-4)


def test_atomic_add() -> None:
    compiled = build(kernels.scatter_add, ["*fp32", "*i32", "*fp32"], COUNT=128)
    compiled.assert_uses("atom.global.gpu.acq_rel.add.f32")
    values, bins = draw("fp32", 1024, seed=0), draw("i32", 1024, seed=1) % 8
    first, again, other = (
        compiled.run((8,), values, bins, np.zeros(8, np.float32), seed=seed).result[2]
        for seed in (0, 0, 1)
    )
    np.testing.assert_allclose(first, np.bincount(bins, values), atol=1e-4)
    # The seed, and nothing else, decides the order of the additions.
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("arch", "count", "suffix"), [(80, 128, "f32"), (90, 256, "v2.f32"), (90, 512, "v4.f32")]
)
def test_red_adds_as_atom_does(arch: int, count: int, suffix: str) -> None:
    compiled = build(kernels.add_rows, ["*fp32"] * 2, arch, COUNT=count)
    compiled.assert_uses(f"atom.global.gpu.relaxed.add.{suffix}")
    rows, totals = draw("fp32", 8, count, seed=0), np.zeros(count, np.float32)
    with_atom = compiled.run((8,), rows, totals).result[1]
    np.testing.assert_allclose(with_atom, rows.sum(axis=0), atol=1e-5)

    # Triton never emits `red`, which is `atom` without its first operand.
    compiled.ptx = re.sub(r"atom\S+\s+(\{.*?\}|%\w+),", f"red.global.add.{suffix}", compiled.ptx)
    compiled.assert_uses(f"red.global.add.{suffix}")
    assert compiled.run((8,), rows, totals).result[1].tolist() == with_atom.tolist()


def run_pointwise(formula: Any, name: str, result: str, opcodes: str) -> Any:
    count = 512
    types = [f"*{name}", f"*{name}", f"*{result}"]
    compiled = build(kernels.pointwise, types, FORMULA=formula, COUNT=count)
    compiled.assert_uses(*opcodes.split())
    x, y = draw(name, count, seed=1), draw(name, count, seed=2)
    out = compiled.run((1,), x, y, encode(np.zeros(count), result)).result[2]
    return decode(x, name), decode(y, name), decode(out, result)


def divide(x: np.ndarray, y: Any) -> Any:
    """Rounds toward zero."""
    return (x - np.fmod(x, y)) // y


REFERENCES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "arithmetic": lambda x, y: np.where(x < y, x * y + x, np.maximum(x, y) - abs(y)),
    "division": lambda x, y: divide(x, y) + 3 * np.fmod(x, y) + divide(x, 7),
    "bits": lambda x, y: ((x << (y & 7)) ^ (x >> (y & 15))) | (~y & 0x550),
    "trigonometry": lambda x, y: np.cos(x * 2.0**33) + np.sin(y),
    "transcendental": lambda x, y: np.tanh(x) + np.vectorize(math.erf)(y) + x / 2 / (2 + y * y),
}


@pytest.mark.parametrize(
    ("formula", "name", "opcodes"),
    [
        ("arithmetic", "i8", "prmt.b32"),
        ("arithmetic", "i16", "mad.lo.s16 abs.s16 max.s16 selp.b16"),
        ("arithmetic", "i64", "mad.lo.s64 setp.lt.s64"),
        ("division", "i32", "div.s32 mul.hi.s32"),
        ("division", "u32", "div.u32 mul.hi.u32"),
        ("division", "i64", "div.s64 mul.hi.s64"),
        ("bits", "i16", "shl.b16 shr.s16"),
        ("bits", "u32", "shl.b32 shr.u32"),
        ("bits", "i64", "shl.b64 shr.s64 not.b64"),
    ],
)
def test_integer_formula(formula: str, name: str, opcodes: str) -> None:
    x, y, out = run_pointwise(getattr(kernels, formula), name, name, opcodes)
    np.testing.assert_array_equal(out, REFERENCES[formula](x, y))


@pytest.mark.parametrize(
    ("formula", "name", "opcodes"),
    [
        ("arithmetic", "fp16", "fma.rn.f16x2 max.f16x2 setp.lt.f16x2"),
        ("arithmetic", "bf16", "fma.rn.bf16x2 abs.bf16x2"),
        ("trigonometry", "fp32", "ld.local.b32 ld.global.nc.b32 shf.l.wrap.b32 bra"),
        ("trigonometry", "fp64", "call.uni cvta.local.u64 madc.hi.cc.u32 subc.u32 clz.b64"),
        ("transcendental", "fp32", "ex2.approx.ftz.f32 rcp.approx.ftz.f32 div.full.f32"),
        ("transcendental", "fp64", "rcp.approx.ftz.f64 sqrt.rn.f64 div.rn.f64"),
    ],
)
def test_float_formula(formula: str, name: str, opcodes: str) -> None:
    x, y, out = run_pointwise(getattr(kernels, formula), name, name, opcodes)
    tolerance = 4 * EPSILONS[name]
    np.testing.assert_allclose(out, REFERENCES[formula](x, y), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("source", "result", "opcode"),
    [
        ("fp32", "fp16", "cvt.rn.f16x2.f32"),
        ("fp32", "bf16", "cvt.rn.bf16x2.f32"),
        ("fp64", "fp16", "cvt.rn.f16.f64"),
        ("fp16", "fp32", "cvt.f32.f16"),
        ("bf16", "fp32", "cvt.f32.bf16"),
        ("fp32", "i32", "cvt.rzi.s32.f32"),
        ("i64", "fp32", "cvt.rn.f32.s64"),
        ("u32", "fp64", "cvt.rn.f64.u32"),
    ],
)
def test_conversion(source: str, result: str, opcode: str) -> None:
    x, _, out = run_pointwise(kernels.first, source, result, opcode)
    np.testing.assert_array_equal(out, decode(encode(x, result), result))
