"""Forms that the Triton kernels do not reach, against the PTX manual's definitions."""

from collections.abc import Callable

import pytest
from sim_harness import run_body

ONE, NAN = "0f3F800000", "0f7FFFFFFF"
PREDICATE = "selp.u32 %r0, 1, 0, %p0;"


def expect(
    body: str, value_of: Callable[[int], int], threads: int = 32, target: str = "sm_90"
) -> None:
    expected = [value_of(t) % 2**32 for t in range(threads)]
    assert run_body(body, threads, target=target).result == expected


SCALARS = {
    "bfe.s32 %r0, 0x00000F00, 8, 4;": -1,
    "bfe.u32 %r0, 0x80000000, 28, 9;": 8,
    "bfi.b32 %r0, 0xAB, 0x11111111, 4, 8;": 0x11111AB1,
    "prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741;": 0xFF774411,
    "lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;": 0x1A,
    "shf.r.clamp.b32 %r0, 1, 2, 40;": 2,
    "shf.r.wrap.b32 %r0, 0x100, 2, 40;": 0x02000001,
    "shl.b32 %r0, 1, 32;": 0,
    "shr.s32 %r0, -8, 99;": -1,
    "szext.wrap.s32 %r0, 0x2C, 4;": -4,
    "bmsk.clamp.b32 %r0, 4, 8;": 0xFF0,
    "brev.b32 %r0, 6;": 0x60000000,
    "popc.b64 %r0, -1;": 64,
    "rem.s32 %r0, -7, 2;": -1,
    "div.s32 %r0, 0x80000000, -1;": 0x80000000,
    "mul.wide.s16 %r0, -300, 300;": -90000,
    "mov.b32 {%h0, %h1}, 0x12345678; mov.b32 %r0, {%h1, %h0};": 0x56781234,
    f"add.rp.f32 %r0, {ONE}, 0f00800000;": 0x3F800001,
    f"fma.rm.f32 %r0, {ONE}, {ONE}, 0f80800000;": 0x3F7FFFFF,
    "mul.ftz.f32 %r0, 0f00800000, 0f3F000000;": 0,
    f"max.f32 %r0, {NAN}, {ONE};": 0x3F800000,
    f"max.NaN.f32 %r0, {ONE}, {NAN};": 0x7FFFFFFF,
    "min.f32 %r0, 0f00000000, 0f80000000;": 0x80000000,
    f"max.f32 %r0, {ONE}, 0f40400000, 0f40000000;": 0x40400000,
    f"copysign.f32 %r0, 0f80000000, {ONE};": 0xBF800000,
    "lg2.approx.f32 %r0, 0f41000000;": 0x40400000,
    "tanh.approx.f32 %r0, 0fFF800000;": 0xBF800000,
    "cvt.sat.f32.f32 %r0, 0f40000000;": 0x3F800000,
    "cvt.rmi.s32.f32 %r0, 0fBF000000;": -1,
    "cvt.rzi.u32.f32 %r0, 0f7F800000;": -1,
    f"setp.ne.f32 %p0, {NAN}, {ONE}; {PREDICATE}": 0,
    f"setp.lt.s32 %p1|%p0, 2, 1; {PREDICATE}": 1,
}


def test_scalars() -> None:
    # One kernel holds them all: thread t keeps the result of the t-th.
    body = "mov.b32 %r7, 0;"
    for t, code in enumerate(SCALARS):
        body += f"\n{code} setp.eq.u32 %p3, %t, {t}; @%p3 mov.b32 %r7, %r0;"
    run = run_body(body + "mov.b32 %r0, %r7;", threads=len(SCALARS), target="sm_100")
    expected = {code: value % 2**32 for code, value in SCALARS.items()}
    assert dict(zip(SCALARS, run.result, strict=True)) == expected


@pytest.mark.parametrize(
    ("body", "value_of"),
    [
        ("shfl.sync.up.b32 %r0, %t, 3, 0, -1;", lambda t: t - 3 if t >= 3 else t),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x181F, -1;", lambda t: t + 3 if t % 8 < 5 else t),
        ("shfl.sync.idx.b32 %r0, %t, 2, 0x1C1F, -1;", lambda t: t // 4 * 4 + 2),
        (f"shfl.sync.down.b32 %r0|%p0, %t, 4, 31, -1; {PREDICATE}", lambda t: t < 28),
        ("setp.lt.u32 %p1, %t, 5; vote.sync.ballot.b32 %r0, !%p1, -1;", lambda t: ~31),
        (f"setp.eq.u32 %p1, %t, 5; vote.sync.any.pred %p0, %p1, -1; {PREDICATE}", lambda t: 1),
        (f"setp.ne.u32 %p1, %t, 5; vote.sync.all.pred %p0, %p1, -1; {PREDICATE}", lambda t: 0),
    ],
)
def test_warp_exchange(body: str, value_of: Callable[[int], int]) -> None:
    expect(body, value_of)


def test_barrier_reduction() -> None:
    expect("setp.gt.u32 %p0, %t, 9; bar.red.popc.u32 %r0, 0, %p0;", lambda t: 54, threads=64)


def test_lanes_reconverge_from_a_block_placed_after_the_join() -> None:
    body = """
    and.b32 %r1, %t, 3;
    mov.b32 %r2, 0;
    setp.ne.u32 %p0, %r1, 0;
    @%p0 bra loop;
    join: shfl.sync.bfly.b32 %r0, %r2, 1, 31, -1;
    bra end;
    loop: add.u32 %r2, %r2, %t;
    sub.u32 %r1, %r1, 1;
    setp.ne.u32 %p0, %r1, 0;
    @%p0 bra loop;
    bra join;
    end:
    """
    expect(body, lambda t: (t ^ 1) * ((t ^ 1) % 4))


def test_indexed_branch() -> None:
    body = """
    rem.u32 %r1, %t, 3;
    table: .branchtargets one, end, two;
    brx.idx %r1, table;
    two: add.u32 %r0, %r0, 1;
    one: add.u32 %r0, %r0, 1;
    end:
    """
    expect(body, lambda t: [1, 0, 2][t % 3])


def test_barrier_does_not_wait_for_threads_that_exited() -> None:
    body = "setp.ge.u32 %p0, %t, 40; @%p0 ret; bar.sync 0; mov.b32 %r0, 1000;"
    expect(body, lambda t: 1000 if t < 40 else t, threads=96)


def test_generic_addresses_reach_each_space() -> None:
    body = """
    .shared .u32 table[32];
    mov.u64 %rd0, table;
    cvta.shared.u64 %rd0, %rd0;
    mad.wide.u32 %rd0, %t, 4, %rd0;
    st.u32 [%rd0], 100;
    st.shared.u32 [%slot], 200;
    setp.lt.u32 %p0, %t, 16;
    selp.b64 %rd0, %rd0, %own, %p0;
    ld.u32 %r0, [%rd0];
    """
    expect(body, lambda t: 100 if t < 16 else t)


def test_transposed_stmatrix() -> None:
    # Element (row, column) of the fragment is 8 * row + column.
    body = """
    mad.lo.u32 %r1, %t, 0x20002, 0x10000;
    mad.lo.u32 %r2, %t, 16, %base;
    stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r2], {%r1};
    bar.warp.sync -1;
    ld.shared.u32 %r0, [%slot];
    """
    expect(body, lambda t: (16 * (t % 4) + t // 4) * 0x10001 + 0x80000)


@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [
        # The lowest 13 bits of A and B count for nothing, and the next one does.
        (0x3F801FFF, 0x3F801FFF, 0, 0x41000000),
        (0x3F802000, 0x3F800000, 0, 0x41002000),
        (0x7F800001, 0x3F800000, 0, 0x7F800000),
        # 8 + 1.75 ulp, of either sign, is rounded towards zero.
        (0x3F800000, 0x3F800000, 0x35E00000, 0x41000001),
        (0xBF800000, 0x3F800000, 0xB5E00000, 0xC1000001),
        # Eight quarters of C's last place are each cut off, but not eight halves.
        (0x33000000, 0x3F800000, 0x3F800000, 0x3F800000),
        (0x33800000, 0x3F800000, 0x3F800000, 0x3F800004),
    ],
)
def test_tf32_products_truncate(a: int, b: int, c: int, d: int) -> None:
    body = f"""
    mov.b32 %r1, {a}; mov.b32 %r2, {b}; mov.b32 %r3, {c};
    mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
        {{%r0, %r4, %r5, %r6}}, {{%r1, %r1, %r1, %r1}}, {{%r2, %r2}}, {{%r3, %r3, %r3, %r3}};
    """
    expect(body, lambda t: d)


def test_seed_decides_the_order_of_warps() -> None:
    body = "atom.global.add.u32 %r0, [%data+2048], 1;"
    first, again, other = (run_body(body, 256, options=[f"--seed={s}"]).result for s in (2, 2, 4))
    assert sorted(first) == list(range(512, 768))
    assert first == again != other
