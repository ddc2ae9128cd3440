"""Triton and Gluon kernels whose PTX is the witness for Hopper's instructions."""

# Triton gives annotations a meaning of its own.
# mypy: ignore-errors

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@triton.jit
def causal_attention(q, k, v, out, scale, WIDTH: tl.constexpr, TILE: tl.constexpr):
    """Flash attention over descriptors of [heads, length, WIDTH] tensors."""
    head, first = tl.program_id(1), tl.program_id(0) * TILE
    queries = first + tl.arange(0, TILE)
    q_tile = q.load([head, first, 0]).reshape(TILE, WIDTH)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    mix = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, first + TILE, TILE):
        k_tile = k.load([head, start, 0]).reshape(TILE, WIDTH)
        v_tile = v.load([head, start, 0]).reshape(TILE, WIDTH)
        scores = tl.dot(q_tile, tl.trans(k_tile)) * scale
        keys = start + tl.arange(0, TILE)
        scores = tl.where(keys[None, :] <= queries[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        mix = tl.dot(weights.to(v_tile.dtype), v_tile, mix * decay[:, None])
        peak = new_peak
    out.store([head, first, 0], (mix / mass[:, None]).reshape(1, TILE, WIDTH))


@triton.jit
def move_box(source, target, start, end, ADDS: tl.constexpr):
    box = source.load(start)
    if ADDS:
        target.atomic_add(end, box)
    else:
        target.store(end, box)


@triton.jit
def unpack_box(source, out, ROW: tl.constexpr, COLUMN: tl.constexpr):
    """Reads a box with ordinary loads, so that Triton's idea of the swizzle counts."""
    box = source.load([ROW, COLUMN])
    rows, columns = tl.arange(0, box.shape[0]), tl.arange(0, box.shape[1])
    tl.store(out + rows[:, None] * box.shape[1] + columns[None, :], box)


@gluon.jit
def create_barriers(COUNT: gl.constexpr, ARRIVALS: gl.constexpr):
    barriers = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for index in gl.static_range(COUNT):
        mbarrier.init(barriers.index(index), ARRIVALS)
    return barriers


@gluon.jit
def store_tile(out, first_row, tile):
    rows = first_row + gl.arange(0, tile.shape[0], gl.SliceLayout(1, tile.type.layout))
    columns = gl.arange(0, tile.shape[1], gl.SliceLayout(0, tile.type.layout))
    gl.store(out + rows[:, None] * tile.shape[1] + columns[None, :], tile)


@gluon.jit
def one_product(a, b, c, N: gl.constexpr, A_FORM: gl.constexpr, B_FORM: gl.constexpr):
    """C = A B in one tile. An operand is stored `plain` or `transposed`, or is in `registers`."""
    in_word: gl.constexpr = 32 // a.dtype.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, N, 8 * in_word])
    left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    full = create_barriers(1, 1).index(0)
    mbarrier.expect(full, a.block_type.nbytes + b.block_type.nbytes)
    tma.async_copy_global_to_shared(a, [0, 0], full, left)
    tma.async_copy_global_to_shared(b, [0, 0], full, right)
    mbarrier.wait(full, 0)
    mbarrier.invalidate(full)
    if A_FORM == "transposed":
        left = left.permute((1, 0))
    if A_FORM == "registers":
        left = left.load(gl.DotOperandLayout(0, layout, in_word))
    if B_FORM == "transposed":
        right = right.permute((1, 0))
    ignored = gl.full([64, N], 1.0, gl.float32, layout)
    store_tile(c, 0, hopper.warpgroup_mma(left, right, ignored, use_acc=False))


@gluon.jit
def transpose(source, out):
    """Stages a tile that is laid out as an accumulator."""
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    rows = gl.arange(0, 64, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, layout))
    staging = gl.allocate_shared_memory(out.dtype, out.block_shape, out.layout)
    staging.permute((1, 0)).store(gl.load(source + rows[:, None] * 64 + columns[None, :]))
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(out, [0, 0], staging)
    tma.store_wait(0)


@gluon.jit
def produce(a, b, lefts, rights, full, empty, steps):
    stages: gl.constexpr = rights.shape[0]
    for step in range(steps):
        stage, depth = step % stages, step * b.block_shape[0]
        mbarrier.wait(empty.index(stage), step // stages % 2 ^ 1)
        barrier = full.index(stage)
        mbarrier.expect(barrier, 2 * a.block_type.nbytes + b.block_type.nbytes)
        for half in gl.static_range(2):
            left = lefts.index(2 * stage + half)
            tma.async_copy_global_to_shared(a, [64 * half, depth], barrier, left)
        tma.async_copy_global_to_shared(b, [depth, 0], barrier, rights.index(stage))


@gluon.jit
def consume(c, lefts, rights, full, empty, steps, HALF: gl.constexpr):
    stages: gl.constexpr = rights.shape[0]
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, rights.shape[2], 16])
    total = hopper.warpgroup_mma_init(gl.full([64, rights.shape[2]], 0.0, gl.float32, layout))
    for step in range(steps):
        stage = step % stages
        mbarrier.wait(full.index(stage), step // stages % 2)
        left = lefts.index(2 * stage + HALF)
        total = hopper.warpgroup_mma(left, rights.index(stage), total, is_async=True)
        # This step's product stays in flight, and the stage before it is free.
        total = hopper.warpgroup_mma_init(hopper.warpgroup_mma_wait(1, [total]))
        mbarrier.arrive(empty.index((step + stages - 1) % stages), pred=step > 0)
    store_tile(c, 64 * HALF, hopper.warpgroup_mma_wait(0, [total]))


@gluon.jit
def specialized_matmul(a, b, c, steps, STAGES: gl.constexpr):
    """C = A B for 128 rows, by a producer warp and two consumer warpgroups."""
    lefts = gl.allocate_shared_memory(a.dtype, [2 * STAGES, 64, 64], a.layout)
    rights = gl.allocate_shared_memory(b.dtype, [STAGES, 64, b.block_shape[1]], b.layout)
    full, empty = create_barriers(STAGES, 1), create_barriers(STAGES, 2)
    FIRST: gl.constexpr = 0
    SECOND: gl.constexpr = 1
    gl.warp_specialize(
        [
            (consume, (c, lefts, rights, full, empty, steps, FIRST)),
            (consume, (c, lefts, rights, full, empty, steps, SECOND)),
            (produce, (a, b, lefts, rights, full, empty, steps)),
        ],
        [4, 1],
        [232, 24],
    )


@gluon.jit
def reverse_by_copies(source, out, INCREMENTS: gl.constexpr):
    """Waits for cp.async through an mbarrier, and then reads what other warps brought."""
    wide: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    narrow: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    values = gl.allocate_shared_memory(gl.float32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    full = create_barriers(1, 1 if INCREMENTS else 128).index(0)
    ampere.async_copy.async_copy_global_to_shared(values, source + gl.arange(0, 512, wide))
    ampere.async_copy.mbarrier_arrive(full, increment_count=INCREMENTS)
    if INCREMENTS:
        gl.thread_barrier()
        mbarrier.arrive(full)
    mbarrier.wait(full, 0)
    gl.store(out + 511 - gl.arange(0, 512, narrow), values.load(narrow))
