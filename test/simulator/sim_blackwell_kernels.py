"""Gluon kernels whose PTX is the witness for Blackwell's instructions."""

# Triton gives annotations a meaning of its own.
# mypy: ignore-errors

from sim_hopper_kernels import create_barriers, store_tile
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def load_tile(source, ROWS: gl.constexpr, COLUMNS: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    columns = gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))
    return gl.load(source + rows[:, None] * COLUMNS + columns[None, :])


@gluon.jit
def pass_through(source, out, STORED: gl.constexpr, LOADED: gl.constexpr):
    """Stores a tile to tensor memory in one shape, and loads it in another."""
    layout: gl.constexpr = blackwell.TensorMemoryLayout((128, 32), col_stride=1)
    first: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (128, 32), layout, 4, STORED)
    second: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (128, 32), layout, 4, LOADED)
    tile = blackwell.allocate_tensor_memory(gl.float32, (128, 32), layout)
    tile.store(load_tile(source, 128, 32, first))
    store_tile(out, 0, tile.load(second))


@gluon.jit
def one_product(a, b, c, N: gl.constexpr, A_FORM: gl.constexpr, B_FORM: gl.constexpr):
    """C = A B in one tile. An operand is `plain`, `transposed`, or in `tensor` memory."""
    left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    barriers = create_barriers(2, 1)
    full, done = barriers.index(0), barriers.index(1)
    mbarrier.expect(full, a.block_type.nbytes + b.block_type.nbytes)
    tma.async_copy_global_to_shared(a, [0, 0], full, left)
    tma.async_copy_global_to_shared(b, [0, 0], full, right)
    mbarrier.wait(full, 0)
    if A_FORM == "transposed":
        left = left.permute((1, 0))
    if A_FORM == "tensor":
        packed: gl.constexpr = blackwell.TensorMemoryLayout((128, 128), col_stride=1)
        held: gl.constexpr = blackwell.get_tmem_reg_layout(a.dtype, (128, 128), packed, 4)
        left = blackwell.allocate_tensor_memory(a.dtype, (128, 128), packed, left.load(held))
    if B_FORM == "transposed":
        right = right.permute((1, 0))
    layout: gl.constexpr = blackwell.TensorMemoryLayout((128, N), col_stride=1)
    result = blackwell.allocate_tensor_memory(gl.float32, (128, N), layout)
    blackwell.tcgen05_mma(left, right, result, use_acc=False)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    store_tile(c, 0, result.load(blackwell.get_tmem_reg_layout(gl.float32, (128, N), layout, 4)))
