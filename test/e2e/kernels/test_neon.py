"""The kernels and the runtime of an Arm host, under qemu."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from harness.checks import check_all_results
from harness.programs import Attention, DynamicAttention, split
from harness.serving import Batch, check_batch
from harness.tools import BUILD, ROOT, Device, succeed

SYSROOT, ARM_BUILD = Path("/usr/aarch64-linux-gnu"), BUILD / "aarch64"
QEMU = "qemu-aarch64", "-L", str(SYSROOT)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which(QEMU[0]) and SYSROOT.exists()), reason="needs qemu and Arm's libraries"
    ),
]


@functools.cache
def build_for_arm():
    succeed("flock", BUILD, ROOT / "scripts/build-arm.sh")
    runtime = f"--runtime={ARM_BUILD}/lib/libattn_runtime.so"
    # The launcher takes the place of the host's attn-run, which follows it.
    launcher = "sh", "-c", f'shift; exec {" ".join(QEMU)} "$0" "$@"', f"{ARM_BUILD}/bin/attn-run"
    return Device("neon", "cpu_neon", launcher, (runtime,))


RING = {"mesh": "x = 2", "strategy": "ring", "shardings": {"q": split(rows="{x} zigzag")}}
CASES = {
    **{
        each: Attention(each, head_size=40, mask="causal") for each in ("f16", "bf16", "f32", "f64")
    },
    "decoding": DynamicAttention(heads=6, kv_heads=2, queries=1, keys=700),
    "variants": Attention(bias="1hqk", allow="b1qk", softcap=5.0, sinks=True, dropout=0.25),
    "segments": Attention("f32", segments=True),
    "ring": Attention(mask="causal", **RING),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_attention(case):
    check_all_results(build_for_arm(), case)


@pytest.mark.parametrize("stored", [None, "f8E4M3FN", "i8"])
def test_pages(stored):
    batch = Batch(Attention(mask="causal, bottom_right"), (40, 1), (100, 300))
    check_batch(build_for_arm(), replace(batch, stored=stored, scales=stored and "token_scales"))


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_products(element):
    """Spelled in linalg, attention has the runtime's matrix products."""
    batch = Batch(Attention(element, head_size=40), (70, 70), (50, 33), page=None)
    check_batch(build_for_arm(), batch, decomposes=True)
