"""The rules of cuTensorMapEncodeTiled, and of the copies that use its maps."""

from typing import Any

import numpy as np
import pytest
from sim_cuda import TensorMap, run_kernel
from sim_harness import Run, make_ptx, simulate

TENSOR = np.arange(16 * 32, dtype=np.uint32).reshape(16, 32)

BY_VALUE = "mov.b64 %rd0, map; cvta.param.u64 %rd0, %rd0;"
# One thread loads a box of 128 bytes, and each returns a word of it.
LOAD = """
setp.eq.u32 %p0, %t, 0;
@%p0 mbarrier.init.shared.b64 [%base+2048], 1;
bar.sync 0;
@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%base+2048], 128;
@%p0 cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes
    [%base], [%rd0, {4, 13}], [%base+2048];
again: mbarrier.try_wait.parity.shared.b64 %p1, [%base+2048], 0;
@!%p1 bra again;
ld.shared.u32 %r0, [%slot];
"""
STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd0, {0, -1}], [%base];"


def run_with_map(
    body: str = BY_VALUE + LOAD,
    box: tuple[int, ...] = (4, 8),
    swizzle: int = 0,
    is_by_value: bool = True,
    **overrides: Any,
) -> Run:
    parameter = ".param .align 64 .b8 map[128]" if is_by_value else ".param .u64 map"
    ptx = make_ptx(body, "sm_90a").replace("data) {", f"data, {parameter}) {{")
    arguments = [
        np.zeros((4, 8), np.uint32),
        TensorMap(TENSOR, box, swizzle, is_by_value, overrides),
    ]
    return simulate(run_kernel, ptx, "test", arguments, shared=4096, options=["--arch=sm_90"])


def test_map_in_global_memory() -> None:
    run = run_with_map("ld.param.u64 %rd0, [map];" + LOAD, is_by_value=False)
    np.testing.assert_array_equal(run.result[0], [*TENSOR[13:, 4:12], [0] * 8])
    three_rows_of_two_sectors, final_store = 6, 4
    assert run.kernels["test"]["global_sectors"] == three_rows_of_two_sectors + final_store


def test_element_strides_and_nan_fill() -> None:
    box = run_with_map(box=(7, 8), steps=[5, 2], type=7, fill=1).result[0]
    np.testing.assert_array_equal(box[:2], TENSOR[13::2, 4:12])
    assert np.isnan(box[2:].view(np.float32)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"map_offset": 32}, "the address of tensorMap must be a multiple of 64"),
        ({"type": 11}, "unsupported tensorDataType 11"),
        ({"rank": 0}, "tensorRank must be from 1 to 5, not 0"),
        ({"rank": 6}, "tensorRank must be from 1 to 5, not 6"),
        ({"offset": 8}, "globalAddress must be a multiple of 16"),
        ({"extents": [32, 0]}, "globalDim[1] must be from 1 to 4294967296, not 0"),
        ({"extents": [2**32 + 1, 16]}, "globalDim[0] must be from 1"),
        ({"strides": [136]}, "globalStrides[0] must be a multiple of 16, not 136"),
        ({"strides": [2**40]}, "globalStrides[0] must be from 0 to"),
        ({"box": (257, 8)}, "boxDim[1] must be from 1 to 256"),
        ({"box": (4, 6)}, "boxDim[0] in bytes must be a multiple of 16, not 24"),
        ({"box": (4, 12), "swizzle": 1}, "with this swizzle, boxDim[0] in bytes must be"),
        ({"steps": [1, 9]}, "elementStrides[1] must be from 1 to 8"),
        ({"interleave": 1}, "unsupported interleave"),
        ({"swizzle": 4}, "unsupported swizzle"),
        ({"promotion": 4}, "l2Promotion must be from 0 to 3"),
        ({"fill": 1}, "an integer tensor has no NaN"),
        # These are valid maps, and the copy fails.
        ({"rank": 1}, "the tensor map has rank 1"),
        ({"swizzle": 3}, "narrower than its swizzle"),
        ({"extents": [32, 17]}, "offset 2064 of an allocation of 2048 bytes"),
        ({"box": (256, 8)}, "of 4096 bytes of shared memory"),
    ],
)
def test_bad_map(changes: dict[str, Any], message: str) -> None:
    assert message in run_with_map(**changes).error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("mov.b64 %rd0, map;" + LOAD, "is not the generic address of a parameter"),
        ("mov.b64 %rd0, %data;" + LOAD, "there is no tensor map at"),
        ("add.u64 %rd0, %data, 32;" + LOAD, "is not a multiple of 64"),
        (BY_VALUE + LOAD.replace("[%base],", "[%base+64],"), "is not a multiple of 128"),
        (BY_VALUE + LOAD.replace("{4,", "{3,"), "misaligned box: element 3"),
        (BY_VALUE + LOAD.replace("{4,", "{"), "expected 2 coordinates"),
        (BY_VALUE + STORE, "a store cannot start at the negative coordinate -1"),
        (BY_VALUE + STORE.replace("cp.", "cp.reduce.add."), "the tensor is not of f32"),
        ("ld.global.u32 %r0, [%data, {0}];", "it takes no coordinates"),
    ],
    ids=lambda value: "" if ";" in value else value,
)
def test_bad_copy(body: str, message: str) -> None:
    assert message in run_with_map(body).error


def test_older_chips_have_no_maps() -> None:
    run = simulate(run_kernel, make_ptx(""), "test", [TensorMap(TENSOR, (4, 8))])
    assert "sm_80 has no tensor maps" in run.error
