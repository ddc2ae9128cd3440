"""Profiles of kernels whose work is known."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from sim_cuda import run_kernel
from sim_harness import TOOL, make_ptx, simulate

MMA = """{
.reg .b32 d<4>;
mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
    {d0, d1, d2, d3}, {%t, %t, %t, %t}, {%t, %t}, {%t, %t, %t, %t};
}"""
MMA_FLOPS = 2 * 16 * 8 * 16
# Word 0 is the counter of items and word 1 that of finishers. From here on, each item has a word
# with the number of its products.
FIRST_ITEM = 128

DO_ITEM = f"""
mad.wide.u32 %rd0, %r1, 4, %data;
ld.global.u32 %r2, [%rd0 + {4 * FIRST_ITEM}];
product: {MMA}
sub.u32 %r2, %r2, 1;
setp.ne.u32 %p1, %r2, 0;
@%p1 bra product;
"""
# The last item to finish resets its counter, and has one more product.
FINISH = f"""
@%p0 atom.global.add.u32 %r3, [%data + 4], 1;
@%p0 st.shared.u32 [%base + 4], %r3;
bar.sync 0;
ld.shared.u32 %r3, [%base + 4];
setp.ne.u32 %p2, %r3, ITEMS - 1;
@%p2 bra finished;
@%p0 st.global.u32 [%data + 4], 0;
{MMA}
finished:
"""
TAKE_ITEM = """
@%p0 atom.global.add.u32 %r1, [%data], 1;
@%p0 st.shared.u32 [%base], %r1;
bar.sync 0;
ld.shared.u32 %r1, [%base];
bar.sync 0;
mov.u32 %r4, %nctaid.x;
add.u32 %r1, %r1, %r4;
setp.lt.u32 %p3, %r1, ITEMS;
@%p3 bra item;
ret;
"""


def run_profile(
    folder: Path, body: str, data: Any = None, options: tuple[str, ...] = (), **launch: Any
) -> tuple[dict[str, Any], Any]:
    """Returns the launch's entry in the profile, and what the kernel left in `data`."""
    report = folder / "profile.json"
    data = np.arange(1024, dtype=np.uint32) if data is None else data
    (left,) = simulate(
        run_kernel,
        make_ptx(body),
        "test",
        [data],
        options=[f"--profile={report}", *options],
        **launch,
    ).result
    (device,) = json.loads(report.read_text())["devices"]
    (activity,) = device["activities"]
    return activity, left


def run_items(
    folder: Path, products: list[int], blocks: int, finish: str = "", *options: str
) -> tuple[dict[str, Any], Any]:
    """With fewer blocks than items, the kernel is persistent."""
    body = "setp.eq.u32 %p0, %t, 0; mov.u32 %r1, %ctaid.x; item:" + DO_ITEM + finish
    body += TAKE_ITEM if blocks < len(products) else "ret;"
    body = body.replace("ITEMS - 1", str(len(products) - 1)).replace("ITEMS", str(len(products)))
    data = np.array([0] * FIRST_ITEM + products, np.uint32)
    options = "--multiprocessors=4", *options
    return run_profile(folder, body, data, options, grid=(blocks,), threads=64, shared=8)


@pytest.mark.parametrize("blocks", [4, 13])
@pytest.mark.parametrize(("long_item", "busy"), [(0, 1), (12, 4 / 7)])
def test_items_are_scheduled_in_order(
    tmp_path: Path, blocks: int, long_item: int, busy: float
) -> None:
    """One item is as long as four others. If it starts last, three of four SMs wait for it."""
    products = [20000] * 13
    products[long_item] *= 4
    activity, _ = run_items(tmp_path, products, blocks)
    assert (activity["blocks"], activity["work_items"]) == (blocks, 13)
    assert activity["tensor_flops"] == 2 * sum(products) * MMA_FLOPS
    assert activity["modelled_busy"] == pytest.approx(busy, abs=0.03)


@pytest.mark.parametrize("blocks", [4, 13])
def test_a_counter_of_finishers_hands_out_no_work(tmp_path: Path, blocks: int) -> None:
    activity, left = run_items(tmp_path, [3] * 13, blocks, FINISH)
    assert activity["work_items"] == 13
    assert activity["tensor_flops"] == 2 * (3 * 13 + 1) * MMA_FLOPS
    assert left[1] == 0


def test_tf32_has_half_the_rate(tmp_path: Path) -> None:
    tf32 = MMA.replace("k16", "k8").replace("f16", "tf32")
    narrow, wide = (run_profile(tmp_path, each * 100)[0] for each in (MMA, tf32))
    assert narrow["tensor_flops"] == 2 * wide["tensor_flops"] > 0
    assert narrow["modelled_seconds"] == wide["modelled_seconds"]


def test_bytes_count_once_and_sectors_each_time(tmp_path: Path) -> None:
    body = "mad.wide.s32 %rd0, %t, -64, %data; ld.global.u32 %r0, [%rd0 + 2048];"
    activity, _ = run_profile(tmp_path, body, grid=(5,))
    assert (activity["bytes_read"], activity["bytes_written"]) == (32 * 32, 32 * 4)
    assert activity["global_sectors"] == 5 * (32 + 4)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("add.u32 %r0, %r0, 7;", np.arange(32) + 7),
        ("add.f32 %r0, %r0, 1.0;", np.zeros(32)),
        ("cvt.rn.f32.u32 %r1, %t; add.f32 %r2, %r1, %r1; cvt.rzi.u32.f32 %r0, %r2;", np.r_[:64:2]),
    ],
)
def test_only_floating_point_arithmetic_on_data_gives_zero(
    tmp_path: Path, step: str, expected: Any
) -> None:
    _, left = run_profile(tmp_path, "ld.global.u32 %r0, [%own];" + step)
    assert left[:32].tolist() == expected.tolist()


def test_a_copy_to_shared_memory_can_steer(tmp_path: Path) -> None:
    body = f"""
    cp.async.ca.shared.global [%slot], [%own], 4;
    cp.async.wait_all;
    bar.sync 0;
    ld.shared.u32 %r1, [%base + 160];
    {DO_ITEM}
    """
    activity, _ = run_profile(tmp_path, body, threads=64, shared=256)
    assert activity["tensor_flops"] == 2 * (FIRST_ITEM + 40) * MMA_FLOPS


def test_the_trace_has_the_stream_and_each_multiprocessor(tmp_path: Path) -> None:
    trace = tmp_path / "trace.json"
    activity, _ = run_items(tmp_path, [9000, 10, 10], 3, "", f"--trace={trace}")
    events = json.loads(trace.read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    spans = {names[each["tid"]]: each for each in events if each["ph"] == "X"}
    assert list(spans) == ["Stream 0", "SM 0", "SM 1", "SM 2"]
    assert spans["Stream 0"]["dur"] == pytest.approx(1e6 * activity["modelled_seconds"])
    assert spans["Stream 0"]["dur"] > spans["SM 0"]["dur"] > 2 * spans["SM 1"]["dur"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--profile"], "there is nothing to profile"),
        (["--profile", "--stats=s.json"], "--stats needs kernels to run"),
        (["--trace=t.json"], "--trace need --profile"),
        (["--profile", "--profile-device=1"], "there is no device 1 among 1"),
    ],
)
def test_refusals(tmp_path: Path, options: list[str], message: str) -> None:
    done = subprocess.run(
        [TOOL, *options, "--", "true"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert message in done.stderr
