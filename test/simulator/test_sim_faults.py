"""Mistakes in kernels, each beside the kernel without it."""

import pytest
from sim_cuda import run_kernel
from sim_harness import line_of, make_ptx, run_body, simulate

POISON = 0xFFFFFFFF

# Each thread stores its index, reads that of thread `t ^ distance`, and stores again.
EXCHANGE = """
st.shared.u32 [%slot], %t;
{before_read}
xor.b32 %r1, %t, {distance};
mad.lo.u32 %r1, %r1, 4, %base;
ld.shared.u32 %r0, [%r1];
{before_write}
st.shared.u32 [%slot], 1000;
"""

BLOCK, WARP = "bar.sync 0;", "bar.warp.sync -1;"


@pytest.mark.parametrize(("distance", "barrier"), [(32, BLOCK), (1, BLOCK), (1, WARP), (0, "")])
def test_exchange(distance: int, barrier: str) -> None:
    body = EXCHANGE.format(distance=distance, before_read=barrier, before_write=barrier)
    assert run_body(body, threads=64).result == [t ^ distance for t in range(64)]


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("distance", "before_read", "before_write"),
    [(32, "", BLOCK), (32, BLOCK, ""), (32, WARP, WARP), (1, "", WARP), (1, WARP, "")],
)
def test_missing_barrier(distance: int, before_read: str, before_write: str, seed: int) -> None:
    body = EXCHANGE.format(distance=distance, before_read=before_read, before_write=before_write)
    assert "missing barrier" in run_body(body, threads=64, options=[f"--seed={seed}"]).error


def test_threads_may_store_the_same_value() -> None:
    body = "st.shared.u32 [%base], {}; ld.shared.u32 %r0, [%base];"
    assert run_body(body.format(5), threads=64).result == [5] * 64
    assert "missing barrier: writes shared byte 0" in run_body(body.format("%t")).error


def test_threads_may_share_a_word_by_bytes() -> None:
    body = "add.u32 %r1, %base, %t; st.shared.u8 [%r1], %t; {} ld.shared.u32 %r0, [%base];"
    assert run_body(body.format(WARP)).result == [0x03020100] * 32
    assert "reads shared byte 1, which thread 1 wrote" in run_body(body.format("")).error


def test_named_barrier_orders_only_its_warps() -> None:
    # Warp 0 produces, and warp 1 consumes. Warp 2 is at no barrier.
    body = """
    setp.lt.u32 %p0, %t, 32;
    setp.lt.and.u32 %p1, %t, 64, !%p0;
    setp.lt.and.u32 %p2, %t, {}, !%p0;
    @%p0 st.shared.u32 [%base], 7;
    @%p0 bar.arrive 1, 64;
    @%p1 bar.sync 1, 64;
    @%p2 ld.shared.u32 %r0, [%base];
    """
    assert run_body(body.format(64), threads=96).result == [0] * 32 + [7] * 32 + [0] * 32
    assert "missing barrier" in run_body(body.format(96), threads=96).error


def test_shared_atomics_need_a_barrier_before_the_total_is_read() -> None:
    body = "st.shared.u32 [%base], 0; bar.sync 0; red.shared.add.u32 [%base], %t; {}"
    read = "ld.shared.u32 %r0, [%base];"
    assert run_body(body.format(BLOCK + read), threads=64).result == [2016] * 64
    assert "missing barrier" in run_body(body.format(WARP + read), threads=64).error


# Two groups of copies, and a read of what the other warp's older group brought.
COPY = """
cp.async.ca.shared.global [%slot], [%own], 4;
{commit}
cp.async.ca.shared.global [%slot+1024], [%own], 4;
{commit}
{wait}
xor.b32 %r1, %slot, 128;
ld.shared.u32 %r0, [%r1];
"""

COMMIT = "cp.async.commit_group;"


@pytest.mark.parametrize(
    ("commit", "wait", "message"),
    [
        (COMMIT, "cp.async.wait_group 1; bar.sync 0;", None),
        ("", "cp.async.wait_all; bar.sync 0;", None),
        (COMMIT, "bar.sync 0;", "missing copy wait"),
        (COMMIT, "cp.async.wait_group 2; bar.sync 0;", "missing copy wait"),
        ("", "cp.async.wait_group 0; bar.sync 0;", "missing copy wait"),
        (COMMIT, "bar.sync 0; cp.async.wait_group 0;", "missing copy wait"),
        (COMMIT, "cp.async.wait_group 0; bar.warp.sync -1;", "missing barrier"),
    ],
)
def test_copy_wait(commit: str, wait: str, message: str | None) -> None:
    run = run_body(COPY.format(commit=commit, wait=wait), threads=64)
    assert message in run.error if message else run.result == [t ^ 32 for t in range(64)]


def test_copy_reads_only_its_source_size() -> None:
    body = """
    cp.async.cg.shared.global [%base], [%data+128], 16, {};
    cp.async.wait_all;
    ld.shared.v2.u32 {{%r1, %r2}}, [%base];
    add.u32 %r0, %r1, %r2;
    """
    assert run_body(body.format(4), threads=1, words=33).result == [32]
    assert "out of range" in run_body(body.format(5), threads=1, words=33).error


def test_read_out_of_range() -> None:
    body = "ld.global.u32 %r0, [%own+4];"
    assert run_body(body, words=33).result == list(range(1, 33))
    error = run_body(body, words=32).error
    place = f"kernel 'test', PTX line {line_of(body, body)} (ld.global.u32)"
    assert f"{place}, block (0, 0, 0), thread (31, 0, 0)" in error
    assert "out of range: offset 128 of an allocation of 128 bytes" in error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.u32 %r0, [%own+-4];", "offset -4 of an allocation"),
        ("st.shared.u32 [%slot+3972], 0;", "offset 4096 of 4096 bytes of shared memory"),
        (".local .u32 x; ld.local.u32 %r0, [x+4];", "offset 4 of 4 bytes of local memory"),
        ("ld.global.v2.u32 {%r0, %r1}, [%own];", "thread (1, 0, 0): misaligned access to 8 bytes"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%slot];", "misaligned access to 16"),
    ],
)
def test_bad_address(body: str, message: str) -> None:
    assert message in run_body(body).error


def test_each_block_starts_with_poisoned_shared_memory() -> None:
    body = """
    ld.shared.u32 %r0, [%slot];
    st.shared.u32 [%slot], 0;
    setp.eq.u32 %p0, %r0, 0;
    @%p0 trap;
    """
    assert run_body(body, grid=(1000,)).result == [POISON] * 32


def test_deadlock_between_warps() -> None:
    body = "shr.u32 %r1, %t, {}; bar.sync %r1;"
    assert run_body(body.format(6), threads=64).result
    assert "warp 1 waits at barrier 1" in run_body(body.format(5), threads=64).error


def test_deadlock_within_a_warp() -> None:
    body = "setp.lt.u32 %p0, %t, 16; @%p0 bra low; bar.sync 0; bra end; low: {} end:"
    assert run_body(body.format("")).result
    assert "deadlock: lanes" in run_body(body.format(WARP)).error


def test_matrix_instruction_needs_the_whole_warp() -> None:
    body = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%base];"
    assert run_body(body).result == [POISON] * 32
    assert "the whole warp must take part" in run_body(body, threads=31).error


@pytest.mark.parametrize(
    ("body", "target", "message"),
    [
        ("wgmma.fence.sync.aligned;", "sm_90", "it needs sm_90a, but .target is sm_90"),
        ("add.sat.s32 %r0, %t, %t;", "sm_80", "unknown modifier .sat"),
        ("add.u32 %r0, %t, %t, %t;", "sm_80", "too many operands"),
        ("add.u32 %r0, %t, %r9;", "sm_80", "'%r9' is not a known register"),
        ("cp.async.commit_group;", "sm_75", "it needs sm_80"),
        ("red.global.add.v2.f32 [%data], {%t, %t};", "sm_89", "it needs sm_90"),
        ("red.shared.add.v2.f32 [%base], {%t, %t};", "sm_90", "must be in global memory"),
        ("red.global.add.v2.u32 [%data], {%t, %t};", "sm_90", "of f16, bf16 or f32"),
        ("add.u32 %r0 %t;", "sm_80", "expected ';'"),
    ],
)
def test_unsupported_ptx(body: str, target: str, message: str) -> None:
    error = run_body(body, target=target).error
    assert f"PTX line {line_of(body, body)}: " in error
    assert message in error


def test_vector_red_needs_alignment_and_a_recent_version() -> None:
    body = "red.global.add.v4.f32 [%data+8], {%t, %t, %t, %t};"
    assert "misaligned access to 16" in run_body(body, target="sm_90").error
    old = simulate(run_kernel, make_ptx(body, "sm_90", "8.0"), "test", [], options=["--arch=sm_90"])
    assert "it needs PTX 8.1" in old.error
