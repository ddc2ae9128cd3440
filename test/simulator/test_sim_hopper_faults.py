"""Mistakes with mbarrier, bulk copies, wgmma and setmaxnreg, beside the kernel without them."""

from typing import Any

import numpy as np
import pytest
from sim_cuda import run_kernel
from sim_harness import Run, line_of, make_ptx, run_body, simulate

# %p0 holds in thread 0, and %p1 in warp 0.
ROLES = "setp.eq.u32 %p0, %t, 0; setp.lt.u32 %p1, %t, 32;"
BARRIER = "[%base+4088]"
INIT = f"@%p0 mbarrier.init.shared.b64 {BARRIER}, {{}}; bar.sync 0;"
ARRIVE = f"mbarrier.arrive.shared.b64 _, {BARRIER};"
EXPECT = f"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, {BARRIER}, {{}};"
READ = "ld.shared.u32 %r0, [%slot];"
WRITE = "st.shared.u32 [%slot], %t;"
BLOCK, WARP = "bar.sync 0;", "bar.warp.sync -1;"
PROXY = "fence.proxy.async;"


def run(body: str, threads: int = 128, **launch: Any) -> Run:
    return run_body(ROLES + body, threads, target="sm_90a", **launch)


def check(outcome: Run, expected: str | list[int]) -> None:
    if isinstance(expected, str):
        assert expected in outcome.error
    else:
        assert outcome.result == expected


def name_case(value: object) -> str:
    """A body is too long to name its case."""
    return value if isinstance(value, str) and ";" not in value else ""


def wait(parity: int = 0, guard: str = "") -> str:
    return f"""{{ .reg .pred done; mov.pred done, 1;
    again: {guard} mbarrier.test_wait.parity.shared.b64 done, {BARRIER}, {parity};
    @!done bra again; }}"""


def load(offset: int = 0, size: int = 256) -> str:
    return f"""@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
    [%base+{offset}], [%data+{1024 + offset}], {size}, {BARRIER};"""


ONE = INIT.format(1)
LOADS = ONE + load(0) + load(256)
LOADED = [256 + t for t in range(128)]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (LOADS + EXPECT.format(512) + wait() + READ, LOADED),
        (LOADS + EXPECT.format(512) + wait(guard="@%p0") + BLOCK + READ, LOADED),
        (
            LOADS + f"@%p0 mbarrier.expect_tx.shared.b64 {BARRIER}, 512; @%p0 {ARRIVE}"
            f"{wait(guard='@%p0')} {wait(guard='@!%p0')} {READ}",
            LOADED,
        ),
        (LOADS + EXPECT.format(512) + BLOCK + wait(guard="@%p1") + READ, "mbarrier wait: reads"),
        (LOADS + EXPECT.format(512) + wait(guard="@%p0") + "@%p1 " + READ, "reads shared byte 4,"),
        (LOADS + EXPECT.format(256) + wait() + READ, "may still be filling"),
        (LOADS + EXPECT.format(528) + wait(), "lacks 0 of 1 arrivals and 16 bytes in phase 0"),
        (LOADS + EXPECT.format(512) + BLOCK + WRITE, "missing mbarrier wait: writes"),
        (LOADS + load(0), "missing mbarrier wait: writes"),
        (LOADS + EXPECT.format(512), "the block exits while the copy"),
        (LOADS + f"@%p0 mbarrier.inval.shared.b64 {BARRIER};", "invalidated while the copy"),
        (READ + ONE + load() + EXPECT.format(256) + wait(), [0xFFFFFFFF] * 128),
        (ONE + READ + load() + EXPECT.format(256) + wait(), "missing barrier: writes"),
        (WRITE + PROXY + LOADS + EXPECT.format(512) + wait() + READ, LOADED),
        (WRITE + LOADS + EXPECT.format(512) + wait(), "missing fence.proxy.async: writes"),
        (ONE + load(size=24), "the size 24 is not a positive multiple of 16"),
        (ONE + load(offset=8), "misaligned address"),
        (ONE + load(size=3088), "out of range"),
    ],
    ids=name_case,
)
def test_bulk_load(body: str, expected: str | list[int]) -> None:
    check(run(body), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (ARRIVE, "no mbarrier is initialised at shared byte 4088"),
        (INIT.format(0), "an mbarrier counts 1 to 1048575 arrivals, not 0"),
        (ONE + EXPECT.format(1 << 20), "bytes, not 1048576"),
        (ONE + ONE, "there already is an mbarrier"),
        (ONE + f"st.shared.u32 {BARRIER}, 0;" + BLOCK + wait(), "was overwritten"),
        (ONE + EXPECT.format(16) + EXPECT.format(16), "too many arrivals"),
        (ONE + f"@%p0 {ARRIVE}" * 2, "before any wait has seen phase 0 complete"),
        (ONE + wait(2), "a parity is 0 or 1, not 2"),
        ("mbarrier.init.shared.b64 [%base+4], 1;", "misaligned address"),
        ("mad.lo.u32 %r1, %t, 8, %base; mbarrier.init.shared.b64 [%r1], 1;", "more than 64"),
    ],
    ids=name_case,
)
def test_misused_mbarrier(body: str, message: str) -> None:
    assert message in run(body).error


def test_mbarrier_orders_what_precedes_an_arrival() -> None:
    read = "xor.b32 %r1, %slot, 128; ld.shared.u32 %r0, [%r1];"
    start = INIT.format(128)
    assert run(start + WRITE + ARRIVE + wait() + read).result == [t ^ 32 for t in range(128)]
    assert "missing barrier" in run(start + ARRIVE + WRITE + wait() + read).error


def test_failed_test_is_no_deadlock() -> None:
    test = "mbarrier.test_wait.shared.b64 %p2, {}, %rd0; @%p2 add.u32 %r0, %r0, {};"
    body = INIT.format(64) + f"mbarrier.arrive.shared.b64 %rd0, {BARRIER};"
    body += test.format(BARRIER, 1) + ARRIVE + test.format(BARRIER, 2)
    assert run(body, threads=32).result == [2] * 32


def test_lane_may_spin_on_another_of_its_warp() -> None:
    body = f"{INIT.format(31)} @!%p0 bra others; {wait()} bra end; others: {ARRIVE} end:"
    assert run(body, threads=32).result == [0] * 32


def test_deadlock_says_where_each_warp_waits() -> None:
    body = f"{ONE} @%p1 bra spin;\nbar.sync 3, 64;\nspin: {wait()}"
    assert (
        f"deadlock; warp 0 waits on line {line_of('again:', body)} at the mbarrier at shared byte "
        "4088, which lacks 1 of 1 arrivals and 0 bytes in phase 0; "
        f"warp 1 waits at barrier 3 on line {line_of('bar.sync 3', body)}"
    ) in run(body, threads=64).error


STORE = "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%data+1024], [%base], 512;"
ADD = STORE.replace("cp.", "cp.reduce.").replace("group", "group.add.f32")
COMMIT = "cp.async.bulk.commit_group;"
WAIT, WAIT_READ = "@%p0 cp.async.bulk.wait_group 0;", "@%p0 cp.async.bulk.wait_group.read 0;"
STAGE = WRITE + PROXY + BLOCK
FETCH = BLOCK + "ld.global.u32 %r0, [%own+1024];"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (STAGE + STORE + COMMIT + WAIT + FETCH, list(range(128))),
        (WRITE + BLOCK + PROXY + STORE + COMMIT + WAIT + FETCH, list(range(128))),
        # As floats the words are subnormal, so they add as integers do.
        (STAGE + ADD + ADD + COMMIT + WAIT + FETCH, [256 + 3 * t for t in range(128)]),
        (STAGE + STORE + COMMIT + WAIT_READ + FETCH + WRITE, LOADED),
        (STAGE + STORE + COMMIT + WAIT_READ + WARP + "@%p1 " + WRITE, [0] * 128),
        (STAGE + STORE + COMMIT + WAIT_READ + "@%p1 " + WRITE, "bulk wait: writes shared byte 4,"),
        (STAGE + STORE + WAIT + BLOCK + WRITE, "missing bulk wait: writes"),
        (STAGE + STORE + COMMIT + WAIT.replace(" 0;", " 1;"), "bulk wait: the block exits"),
        (PROXY + WRITE + BLOCK + STORE, "missing fence.proxy.async: reads"),
        (WRITE + "fence.proxy.async.global;" + BLOCK + STORE, "missing fence.proxy.async: reads"),
        (WRITE + BLOCK + "@!%p1 " + PROXY + STORE, "missing fence.proxy.async: reads"),
    ],
    ids=name_case,
)
def test_bulk_store(body: str, expected: str | list[int]) -> None:
    check(run(body), expected)


def multiply(d: str = "%r0, %r1, %r2, %r3", rest: str = "%rd0, %rd0, 1, 1, 1, 0, 0") -> str:
    shape = f"m64n{2 * len(d.split(','))}k16"
    return f"wgmma.mma_async.sync.aligned.{shape}.f32.f16.f16 {{{d}}}, {rest};"


# With offsets of 0, the descriptor in %rd0 sees ones in the first 128 bytes, and so does %a.
ONES = """.reg .b32 %a, %d<8>; or.b32 %a, %r0, 0x3C003C00; st.shared.u32 [%slot], %a;
shr.u32 %r1, %base, 4; cvt.u64.u32 %rd0, %r1;"""
FENCE, GROUP = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
DONE = "wgmma.wait_group.sync.aligned 0;"
READY = ONES + PROXY + BLOCK + FENCE
PRODUCT = multiply()
FROM_REGISTERS = multiply(rest="{%a, %a, %a, %a}, %rd0, 1, 1, 1, 0")
DOUBLE = "add.f32 %r0, %r0, %r0;"
OTHER = multiply("%d0, %d1, %d2, %d3", "%rd0, %rd0, 0, 1, 1, 0, 0")


def floats(value: float) -> list[int]:
    return [int(np.float32(value).view(np.uint32))] * 128


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (PRODUCT + FROM_REGISTERS + GROUP + DONE + DOUBLE, floats(64)),
        (multiply(rest="%rd0, %rd0, 1, -1, 1, 0, 0") + GROUP + DONE, floats(-16)),
        (multiply(rest="%rd0, %rd0, 1, -1, -1, 0, 0") + GROUP + DONE, floats(16)),
        (PRODUCT + GROUP + DONE + DOUBLE + FENCE + PRODUCT + GROUP + DONE, floats(48)),
        (PRODUCT + GROUP + DONE + DOUBLE + PRODUCT, "missing wgmma.fence: line"),
        (PRODUCT + GROUP + DONE + "add.f32 %r4, %r0, %r0;" + PRODUCT, "missing wgmma.fence: line"),
        ("not.b32 %r4, %t; mov.b32 %a, %r4;" + FROM_REGISTERS, "missing wgmma.fence: line"),
        (PRODUCT + GROUP + OTHER + GROUP + DONE.replace("0", "1") + DOUBLE + DONE, floats(32)),
        (OTHER + GROUP + PRODUCT + GROUP + DONE.replace("0", "1") + DOUBLE, "reads an accumulator"),
        (PRODUCT + "mov.b32 %r0, 0;", "writes an accumulator"),
        (PRODUCT + multiply("%r1, %r0, %r2, %r3"), "writes an accumulator"),
        (PRODUCT + multiply("%r0, %r1, %r2, %r3, %d0, %d1, %d2, %d3"), "writes an accumulator"),
        (OTHER + FROM_REGISTERS.replace("%a", "%d0"), "reads an accumulator"),
        (FROM_REGISTERS + GROUP + "not.b32 %a, %t;", "writes an A register"),
        (OTHER + GROUP + "mov.b32 %r0, %d0; mov.b32 %d0, 0;" + DONE + DOUBLE, floats(32)),
        (OTHER + GROUP + "mov.b32 %r0, %d0;" + DOUBLE, "reads an accumulator"),
        (PRODUCT + GROUP + DONE + WRITE, floats(16)),
        (PRODUCT + GROUP + BLOCK + WRITE + DONE, "missing wgmma wait: writes shared byte"),
        (OTHER + GROUP, "the warp exits while the wgmma"),
        (f"@%p1 {PRODUCT} @!%p1 {PRODUCT}", "of the same warpgroup is at the wgmma"),
        (f"@%p1 {PRODUCT}", "warp 0 waits for its warpgroup"),
        ("@%p1 add.u64 %rd0, %rd0, 8;" + PRODUCT, "disagree on a descriptor"),
        (multiply(rest="%rd0, %rd0, %p1, 1, 1, 0, 0"), "disagree on scale-d"),
        ("add.u64 %rd0, %rd0, 249;" + PRODUCT, "out of range: offset 4096"),
        (f"add.u64 %rd0, %rd0, {1 << 49 | 1 << 62};" + PRODUCT, "unsupported base offset"),
        (multiply(rest="%rd0, %rd0, 1, 2, 1, 0, 0"), "operand 4 must be -1 or 1"),
    ],
    ids=name_case,
)
def test_wgmma(body: str, expected: str | list[int]) -> None:
    check(run(READY + body), expected)


@pytest.mark.parametrize("is_transposed", [0, 1])
def test_operands_without_a_swizzle(is_transposed: int) -> None:
    a = np.random.default_rng(0).integers(-4, 5, (64, 16))
    # Matrices of 128 bytes, 1024 apart along k (the leading offset) and 128 along m (the stride).
    matrices = a.reshape(8, 8, 2, 8).transpose((2, 0, 3, 1) if is_transposed else (2, 0, 1, 3))
    body = f"""mad.wide.u32 %rd1, %t, 16, %data; mad.lo.u32 %r4, %t, 16, %base;
    ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%rd1]; st.shared.v4.b32 [%r4], {{%r0, %r1, %r2, %r3}};
    shr.u32 %r4, %base, 4; cvt.u64.u32 %rd0, %r4; or.b64 %rd0, %rd0, {64 << 16 | 8 << 32};
    {PROXY} {BLOCK} {FENCE}
    {multiply(rest=f"%rd0, %rd0, 0, 1, 1, {is_transposed}, {is_transposed}")} {GROUP} {DONE}"""
    data = np.ascontiguousarray(matrices, np.float16).ravel()
    ptx, options = make_ptx(body, "sm_90a"), ["--arch=sm_90"]
    outcome = simulate(run_kernel, ptx, "test", [data], threads=128, shared=2048, options=options)
    expected = [a[t // 32 * 16 + t % 32 // 4] @ a[t % 4 * 2] for t in range(128)]
    assert outcome.result[0].view(np.float32)[:128].tolist() == expected


def test_wgmma_needs_its_operands_and_its_warpgroup() -> None:
    rest = FENCE + PRODUCT + GROUP + DONE
    assert "missing fence.proxy.async" in run(ONES + BLOCK + rest).error
    assert "missing barrier" in run(ONES + PROXY + rest).error
    assert "the warpgroup has only 3 of its 4 warps" in run(READY + rest, threads=96).error


def test_wait_covers_only_its_own_warpgroup() -> None:
    both = READY + PRODUCT + GROUP + BLOCK + DONE
    assert run(both + BLOCK + WRITE, threads=256).result == floats(16) * 2
    assert "missing wgmma wait: writes" in run(both + WRITE, threads=256).error


BOUNDS = ".maxntid 384 .minnctapersm 1"
SPLIT = """setp.lt.u32 %p0, %t, {};
@%p0 setmaxnreg.dec.sync.aligned.u32 {}; @!%p0 setmaxnreg.inc.sync.aligned.u32 {};"""


@pytest.mark.parametrize(
    ("directives", "threads", "split", "message"),
    [
        (BOUNDS, 384, (128, 24, 240), None),
        (".maxnreg 128", 512, (128, 32, 160), None),
        (BOUNDS, 384, (128, 32, 240), "waits for registers"),
        (BOUNDS, 384, (128, 176, 240), "cannot decrease from 168 to 176"),
        (BOUNDS, 384, (128, 24, 160), "cannot increase from 168 to 160"),
        (BOUNDS, 384, (160, 24, 240), "warps 4 and 5 of one warpgroup"),
        (BOUNDS, 384, (128, 28, 240), "a multiple of 8 from 24 to 256"),
        (BOUNDS, 288, (128, 24, 240), "needs whole warpgroups"),
        (".maxnreg 176", 384, (128, 24, 240), "176 registers are beyond the limit"),
        (".maxntid 384", 384, (128, 24, 240), "it needs .maxnreg"),
    ],
)
def test_register_pool(
    directives: str, threads: int, split: tuple[int, ...], message: str | None
) -> None:
    ptx = make_ptx(SPLIT.format(*split), "sm_90a").replace("data) {", f"data) {directives} {{")
    data = np.ones(threads, np.uint32)
    outcome = simulate(run_kernel, ptx, "test", [data], threads=threads, options=["--arch=sm_90"])
    assert message in outcome.error if message else not outcome.result[0].any()


def test_sm_90a_runs_on_no_other_chip() -> None:
    assert "does not run on sm_100" in run("", options=["--arch=sm_100"]).error


def test_counter_that_wraps() -> None:
    body = "atom.global.{}.u32 %r0, [%data], 4;"
    assert run(body.format("inc"), threads=7).result == [0, 1, 2, 3, 4, 0, 1]
    assert run(body.format("dec"), threads=7).result == [0, 4, 3, 2, 1, 0, 4]
