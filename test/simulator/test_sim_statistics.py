"""The counters, on patterns whose cost is known."""

import pytest
from sim_harness import line_of, run_body

WORD = "ld.shared.u32 %r0, [%r1];"
PAIR = "st.shared.v2.u32 [%r1], {%t, %t};"
QUAD = "ld.shared.v4.u32 {%r0, %r2, %r3, %r4}, [%r1];"
MATRIX = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];"
MATRICES = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r2, %r3, %r4}, [%r1];"
COPY = "cp.async.cg.shared.global [%r1], [%data], 16;"


@pytest.mark.parametrize(
    ("access", "stride", "conflicts"),
    [
        (WORD, 0, 0),
        (WORD, 4, 0),
        (WORD, 8, 1),
        (WORD, 128, 31),
        (WORD, 132, 0),
        ("ld.shared.u8 %h0, [%r1];", 1, 0),
        (PAIR, 8, 0),
        (PAIR, 16, 2 * 1),
        (QUAD, 16, 0),
        (QUAD, 32, 4 * 1),
        (MATRIX, 128, 7),
        (MATRICES, 128, 4 * 7),
        (MATRICES, 144, 0),
        (COPY, 16, 0),
        (COPY, 64, 4 * 3),
    ],
)
def test_bank_conflicts(access: str, stride: int, conflicts: int) -> None:
    body = f"mad.lo.u32 %r1, %t, {stride}, %base;\n{access}"
    kernel = run_body(body, shared=8192).kernels["test"]
    assert kernel["bank_conflicts"] == conflicts
    assert kernel["shared_accesses"] == [
        {
            "line": line_of(access, body),
            "opcode": access.split()[0],
            "executions": 1,
            "conflicts": conflicts,
        }
    ]


def test_counts_add_up_over_iterations_warps_and_blocks() -> None:
    body = f"""
    mad.lo.u32 %r1, %t, 8, %base;
    mov.u32 %r2, 0;
    again: {WORD}
    add.u32 %r2, %r2, 1;
    setp.lt.u32 %p0, %r2, 5;
    @%p0 bra again;
    """
    kernel = run_body(body, threads=64, grid=(3,)).kernels["test"]
    (access,) = kernel["shared_accesses"]
    assert (kernel["launches"], access["executions"], access["conflicts"]) == (1, 30, 30)


@pytest.mark.parametrize(("stride", "sectors"), [(0, 1), (4, 4), (8, 8), (64, 32)])
def test_global_sectors(stride: int, sectors: int) -> None:
    body = f"mad.wide.u32 %rd0, %t, {stride}, %data; ld.global.u32 %r0, [%rd0];"
    final_store = 4
    assert run_body(body).kernels["test"]["global_sectors"] == sectors + final_store
