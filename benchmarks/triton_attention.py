"""Attention in Triton, as a yardstick for instruction counts. It is compiled, and not timed.

Tensors are matrices of all heads' rows, and the length is a multiple of the tiles. Hopper gets
them as TMA descriptors, and older chips as pointers. `scale` includes log2(e).
"""

# Triton gives annotations a meaning of its own.
# mypy: ignore-errors

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from .cases import Case
from .variants import CAUSAL

# Rows, columns, warps and stages, without and with TMA and by head size. With many other plans,
# Triton has several warps compute the same product.
FORWARD_PLANS = {
    False: {64: (128, 64, 4, 3), 128: (128, 64, 8, 3), 256: (64, 64, 4, 2)},
    True: {64: (128, 128, 8, 3), 128: (128, 128, 8, 2), 256: (128, 64, 8, 2)},
}
BACKWARD_PLANS = {
    False: {64: (64, 64, 4, 2), 128: (128, 64, 8, 2), 256: (64, 64, 8, 1)},
    True: {64: (128, 64, 8, 2), 128: (128, 64, 8, 2), 256: (64, 64, 8, 1)},
}


@triton.jit
def locate(first, COUNT: tl.constexpr, D: tl.constexpr):
    return first.to(tl.int64) * D + (tl.arange(0, COUNT)[:, None] * D + tl.arange(0, D)[None, :])


@triton.jit
def load(matrix, first, COUNT: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr):
    return matrix.load([first, 0]) if TMA else tl.load(matrix + locate(first, COUNT, D))


@triton.jit
def forward(
    q, k, v, out, lse, scale, length,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    IS_CAUSAL: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    head, first = tl.program_id(1) * length, tl.program_id(0) * ROWS
    queries = first + tl.arange(0, ROWS)
    q_tile = load(q, head + first, ROWS, D, TMA)
    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    mass = tl.zeros((ROWS,), tl.float32)
    mix = tl.zeros((ROWS, D), tl.float32)
    diagonal = first if IS_CAUSAL else length
    # The tiles on the diagonal have a loop of their own, so that the main one has no mask.
    for masked in tl.static_range(1 + IS_CAUSAL):
        for start in range(masked * diagonal, diagonal + masked * ROWS, COLUMNS):
            scores = tl.dot(q_tile, load(k, head + start, COLUMNS, D, TMA).T)
            if masked:
                keys = start + tl.arange(0, COLUMNS)
                scores = tl.where(keys[None, :] <= queries[:, None], scores, float("-inf"))
            new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
            weights = tl.exp2(scores * scale - new_peak[:, None])
            decay = tl.exp2(peak - new_peak)
            mass = mass * decay + tl.sum(weights, 1)
            v_tile = load(v, head + start, COLUMNS, D, TMA)
            mix = tl.dot(weights.to(v_tile.dtype), v_tile, mix * decay[:, None])
            peak = new_peak
    tl.store(out + locate(head + first, ROWS, D), mix / mass[:, None])
    tl.store(lse + head + queries, peak + tl.log2(mass))


@triton.jit
def backward(
    q, k, v, dout, lse, delta, dq, dk, dv, scale, length,
    D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    IS_CAUSAL: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    """Five products for a block of keys. dQ is summed atomically, and still lacks its scale."""
    head, first = tl.program_id(1) * length, tl.program_id(0) * ROWS
    keys = first + tl.arange(0, ROWS)
    k_tile, v_tile = load(k, head + first, ROWS, D, TMA), load(v, head + first, ROWS, D, TMA)
    dk_tile, dv_tile = tl.zeros((ROWS, D), tl.float32), tl.zeros((ROWS, D), tl.float32)
    below = first + ROWS if IS_CAUSAL else 0
    for masked in tl.static_range(1 + IS_CAUSAL):
        for start in range(first if masked else below, below if masked else length, COLUMNS):
            queries = start + tl.arange(0, COLUMNS)
            q_tile = load(q, head + start, COLUMNS, D, TMA)
            dout_tile = load(dout, head + start, COLUMNS, D, TMA)
            scores = tl.dot(k_tile, q_tile.T)
            weights = tl.exp2(scores * scale - tl.load(lse + head + queries)[None, :])
            if masked:
                weights = tl.where(keys[:, None] <= queries[None, :], weights, 0.0)
            dv_tile = tl.dot(weights.to(q_tile.dtype), dout_tile, dv_tile)
            dweights = tl.dot(v_tile, dout_tile.T) - tl.load(delta + head + queries)[None, :]
            dscores = (weights * dweights).to(q_tile.dtype)
            dk_tile = tl.dot(dscores, q_tile, dk_tile)
            if TMA:
                # Transposed, it has the 64 rows that wgmma needs.
                dq.atomic_add([head + start, 0], tl.dot(k_tile.T, dscores).T)
            else:
                places = dq + locate(head + start, COLUMNS, D)
                tl.atomic_add(places, tl.dot(dscores.T, k_tile), sem="relaxed")
    tl.store(dk + locate(head + first, ROWS, D), dk_tile * (scale * 0.6931471805599453))
    tl.store(dv + locate(head + first, ROWS, D), dv_tile)


def choose_plan(case: Case, tma: bool) -> tuple[int, int, int, int]:
    plans = FORWARD_PLANS if case.direction == "forward" else BACKWARD_PLANS
    return plans[tma][case.head_size]


def compile_kernel(case: Case, capability: int) -> triton.compiler.CompiledKernel:
    tma, element = capability >= 90, {"f16": "fp16", "bf16": "bf16"}[case.element]
    is_forward = case.direction == "forward"
    kernel = forward if is_forward else backward
    rows, columns, warps, stages = choose_plan(case, tma)

    def matrix(count, element=element):
        return f"tensordesc<{element}[{count}, {case.head_size}]>" if tma else f"*{element}"

    if is_forward:
        types = [matrix(rows), matrix(columns), matrix(columns), f"*{element}", "*fp32"]
    else:
        types = [matrix(columns), matrix(rows), matrix(rows), matrix(columns), "*fp32", "*fp32"]
        types += [matrix(columns, "fp32"), f"*{element}", f"*{element}"]
    types += ["fp32", "i32"]
    constants = {"D": case.head_size, "ROWS": rows, "COLUMNS": columns}
    constants |= {"IS_CAUSAL": int(case.variant == CAUSAL), "TMA": tma}
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    # Triton pipelines only the loads that it knows to be aligned.
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, name in enumerate(types)
        if name.startswith(("*", "i32"))
    }
    return triton.compile(
        ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", capability, 32),
        options={"num_warps": warps, "num_stages": stages},
    )
