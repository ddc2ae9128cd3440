"""Proves tensor memory and tcgen05 on PTX that Triton generated, against NumPy."""

import re

import numpy as np
import pytest
import sim_blackwell_kernels as kernels
import sim_triton_kernels
from sim_triton import EPSILONS, build, decode, draw, encode
from test_sim_hopper import build_attention, descriptor, run_attention

PRODUCT = "tcgen05.mma.cta_group::1.kind::{}"


@pytest.mark.parametrize(("name", "width"), [("fp16", 64), ("bf16", 128)])
def test_flash_attention(name, width):
    compiled = build_attention(name, width, 128, arch=100)
    compiled.assert_uses(
        PRODUCT.format("f16"),
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32",
        "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned",
        "tcgen05.dealloc.cta_group::1.sync.aligned.b32",
        "tcgen05.wait::ld.sync.aligned",
        "tcgen05.wait::st.sync.aligned",
    )
    run, expected = run_attention(compiled, name, width, 128)
    np.testing.assert_allclose(decode(run.result[3], name), expected, atol=2 * EPSILONS[name])


@pytest.mark.parametrize(
    ("removed", "replacement", "message"),
    [
        (r"(@%p\d+ )?tcgen05\.commit.*;", "", "deadlock"),
        (r"tcgen05\.commit\S+", "mbarrier.arrive.shared.b64 _,", "missing commit wait"),
        (r"tcgen05\.wait::st.*;", "", "missing tcgen05.wait::st"),
        (r"tcgen05\.wait::ld.*;", "", "missing tcgen05.wait::ld"),
        (r"(@%p\d+ )?tcgen05\.dealloc.*;", "", "leaked tensor memory"),
        (r"(tcgen05\.ld.*)\+ 0\]", r"\1+ 2097152]", "may access the lanes"),
        (r"(wait::st.*;)", r"\1 tcgen05.fence::before_thread_sync;", "missing tcgen05.fence"),
    ],
)
def test_attention_needs_its_synchronisation(removed, replacement, message):
    compiled = build_attention(tile=128, arch=100)
    compiled.ptx = re.sub(removed, replacement, compiled.ptx)
    assert message in run_attention(compiled, tile=128)[0].error


@pytest.mark.parametrize("shape", ["16x64b", "16x128b", "16x256b"])
@pytest.mark.parametrize("stores", [False, True])
def test_shapes_of_loads_and_stores(shape, stores):
    stored, loaded = (shape, "32x32b") if stores else ("32x32b", shape)
    compiled = build(kernels.pass_through, ["*fp32"] * 2, 100, STORED=stored, LOADED=loaded)
    assert f"tcgen05.st.sync.aligned.{stored}" in compiled.ptx
    assert f"tcgen05.ld.sync.aligned.{loaded}" in compiled.ptx
    source = draw("fp32", 128, 32, seed=0)
    np.testing.assert_array_equal(compiled.run((1,), source, source * 0).result[1], source)


@pytest.mark.parametrize(
    ("name", "n", "a_form", "b_form", "swizzle"),
    [
        *(("fp16", 64, "plain", "transposed", swizzle) for swizzle in (32, 64, 128)),
        *(("bf16", 128, "transposed", "plain", swizzle) for swizzle in (64, 128)),
        ("bf16", 128, "tensor", "plain", 128),
        *(("fp8e4nv", 128, "plain", "transposed", swizzle) for swizzle in (64, 128)),
        ("fp8e4nv", 128, "tensor", "plain", 128),
        ("fp8e4nv", 64, "tensor", "plain", 64),
    ],
)
def test_operand_layouts(name, n, a_form, b_form, swizzle):
    a, b = draw(name, 128, 128, seed=1), draw(name, 128, n, seed=2)
    expected = decode(a, name) @ decode(b, name)
    a, b = (x.T.copy() if form == "transposed" else x for x, form in ((a, a_form), (b, b_form)))
    types = [*(descriptor(name, *x.shape, swizzle=swizzle) for x in (a, b)), "*fp32"]
    compiled = build(kernels.one_product, types, 100, N=n, A_FORM=a_form, B_FORM=b_form)
    compiled.assert_uses(PRODUCT.format("f8f6f4" if a.itemsize == 1 else "f16"))
    c = compiled.run((1,), a, b, np.zeros((128, n), np.float32)).result[2]
    np.testing.assert_allclose(c, expected, atol=1e-4)


def test_rounding_to_eight_bits():
    values = np.float32(np.random.default_rng(0).standard_normal(1024) * np.logspace(-4, 3.5, 1024))
    types, first = ["*fp32", "*fp32", "*fp8e4nv"], sim_triton_kernels.first
    compiled = build(sim_triton_kernels.pointwise, types, 90, FORMULA=first, COUNT=1024)
    compiled.assert_uses("cvt.rn.satfinite.e4m3x2.f32")
    result = compiled.run((1,), values, values, np.zeros(1024, np.uint8)).result[2]
    np.testing.assert_array_equal(result, encode(values.clip(-448, 448), "fp8e4nv"))
