"""Triton kernels whose PTX is the simulator's independent witness."""

# Triton gives annotations a meaning of its own.
# mypy: ignore-errors

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    """C = A B for row-major matrices, with ragged edges in all three extents."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def causal_attention(q, k, v, out, lse, scale, length, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Flash attention over [heads, length, WIDTH] tensors, one query tile per block."""
    first_row = tl.program_id(1).to(tl.int64) * length
    queries = tl.program_id(0) * TILE + tl.arange(0, TILE)
    features = tl.arange(0, WIDTH)[None, :]
    query_offsets = (first_row + queries[:, None]) * WIDTH + features
    q_tile = tl.load(q + query_offsets, queries[:, None] < length, 0.0)

    peak = tl.full((TILE,), float("-inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    mix = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        key_offsets = (first_row + keys[:, None]) * WIDTH + features
        k_tile = tl.load(k + key_offsets, keys[:, None] < length, 0.0)
        v_tile = tl.load(v + key_offsets, keys[:, None] < length, 0.0)
        scores = tl.dot(q_tile, tl.trans(k_tile)) * scale
        scores = tl.where(keys[None, :] <= queries[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        mix = tl.dot(weights.to(v_tile.dtype), v_tile, mix * decay[:, None])
        peak = new_peak

    tl.store(out + query_offsets, mix / mass[:, None], queries[:, None] < length)
    tl.store(lse + first_row + queries, peak + tl.log(mass), queries < length)


@triton.jit
def pointwise(x, y, out, FORMULA: tl.constexpr, COUNT: tl.constexpr):
    """Stores FORMULA(x, y), converted to the type of `out`."""
    index = tl.arange(0, COUNT)
    tl.store(out + index, FORMULA(tl.load(x + index), tl.load(y + index)))


@triton.jit
def scatter_add(values, bins, totals, COUNT: tl.constexpr):
    index = tl.program_id(0) * COUNT + tl.arange(0, COUNT)
    tl.atomic_add(totals + tl.load(bins + index), tl.load(values + index))


@triton.jit
def add_rows(rows, totals, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    tl.atomic_add(totals + index, tl.load(rows + tl.program_id(0) * COUNT + index), sem="relaxed")


@triton.jit
def first(x, y):
    return x


@triton.jit
def arithmetic(x, y):
    return tl.where(x < y, x * y + x, tl.maximum(x, y) - tl.abs(y))


@triton.jit
def division(x, y):
    return x // y + 3 * (x % y) + x // 7


@triton.jit
def bits(x, y):
    return ((x << (y & 7)) ^ (x >> (y & 15))) | (~y & 0x550)


@triton.jit
def trigonometry(x, y):
    return libdevice.cos(x * 2.0**33) + libdevice.sin(y)


@triton.jit
def transcendental(x, y):
    return libdevice.tanh(x) + libdevice.erf(y) + tl.log(tl.sqrt(tl.exp(x))) / (2 + y * y)
