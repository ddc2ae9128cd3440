"""The steps from what a user passes to the op, and back. torch.compile traces all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.utils.checkpoint import checkpoint

from . import _operands
from ._context_parallel import follow_context_parallel, is_in_context_parallel
from ._distributed import (
    Parallel,
    follow_layout,
    gather_inner_batches,
    like_queries,
    localize,
    share_gradient,
    split_inner_batches,
)
from ._inputs import Inputs
from ._operands import Operands
from ._ops import IS_COUNTED
from ._peers import find_peers, register_mesh
from ._transforms import call_attention

Window = tuple[int | None, int | None]
Dilation = Sequence[tuple[int, int]]
BlockSize = tuple[int, int]
Documents = Tensor | tuple[Tensor, Tensor]


class Settings(NamedTuple):
    causal: bool
    scale: float | None
    bottom_right: bool
    window: Window | None
    dilation: Dilation | None
    softcap: float | None
    dropout: float
    deterministic: bool = False
    block_size: BlockSize | None = None
    # See `Inputs`.
    regions: str = ""
    captures: Sequence[Tensor] = ()
    maxima: bool = False


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _list_window(window: Window | None) -> list[int]:
    if window is None:
        return []
    if not _is_pair(window):
        raise TypeError(f"window must be a pair (left, right), but is {window!r}")
    return [-1 if side is None else side for side in window]


def _list_dilation(dilation: Dilation | None) -> list[int]:
    if dilation is None:
        return []
    if not isinstance(dilation, tuple | list) or not dilation or not all(map(_is_pair, dilation)):
        raise TypeError(f"dilation must be a list of pairs (segment, rate), but is {dilation!r}")
    return [number for branch in dilation for number in branch]


def _list_block_size(lists: Tensor | None, block_size: Any) -> list[int]:
    if (lists is None) != (block_size is None):
        raise ValueError("key_blocks and block_size must both be given if one is")
    if lists is None:
        return []
    if not _is_pair(block_size) or not all(isinstance(n, int) and n > 0 for n in block_size):
        raise ValueError(f"block_size must be a pair of positive integers, but is {block_size!r}")
    return [*block_size, lists.size(1)]


def attend(
    operands: Operands, enable_gqa: bool, settings: Settings, parallel: Parallel | None
) -> Sequence[Tensor]:
    """Returns `out`, `lse` and any maxima. `parallel` is None if nothing is said about ranks."""
    if is_in_context_parallel():
        parallel = follow_context_parallel(operands, parallel or Parallel())
    try:
        return _attend(operands, enable_gqa, settings, parallel)
    except BaseException as error:
        mesh = None if parallel is None else parallel.mesh
        mesh = operands.q.device_mesh if isinstance(operands.q, DTensor) else mesh
        is_counted = not torch.compiler.is_dynamo_compiling() and vars(error).pop(IS_COUNTED, False)
        if isinstance(mesh, DeviceMesh) and not is_counted:
            _skip_call(mesh)
        raise


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _skip_call(mesh: DeviceMesh) -> None:
    if mesh.get_coordinate() is not None:
        find_peers(register_mesh(mesh)).skip_call()


def fit_operands(operands: Operands, enable_gqa: bool) -> tuple[Operands, Sequence[int] | None]:
    """See `_operands.fit`."""
    device_type = "cuda" if operands.q.is_cuda else "cpu"
    if torch.is_autocast_enabled(device_type):
        operands = _operands.autocast(operands, torch.get_autocast_dtype(device_type))
    if isinstance(operands.q, DTensor):
        operands = gather_inner_batches(operands)
    return _operands.fit(_operands.convert(operands), enable_gqa)


def _attend(
    operands: Operands, enable_gqa: bool, settings: Settings, parallel: Parallel | None
) -> Sequence[Tensor]:
    q, k, v = operands[:3]
    if q.is_nested or k.is_nested or v.is_nested:
        raise NotImplementedError("nested tensors are not supported; pack them, with `documents`")
    if parallel is not None:
        operands, parallel = follow_layout(operands, parallel)
    fitted, leading = fit_operands(operands, enable_gqa)
    results = _attend_on_ranks(fitted, settings, parallel)
    if leading is None:
        return results
    rows, out = (*leading, q.size(-2)), results[0]
    out = (out if v.size(-1) else out[..., :0]).reshape(*rows, v.size(-1))
    results = [out, *(x.reshape(rows) for x in results[1:])]
    if isinstance(q, DTensor) and q.dim() == out.dim() > 4:
        return [split_inner_batches(x, q) for x in results]
    return results


def _attend_on_ranks(
    operands: Operands, settings: Settings, parallel: Parallel | None
) -> Sequence[Tensor]:
    if parallel is None and DTensor not in map(type, operands):
        return call_op(operands, settings)
    parallel = parallel or Parallel()
    block_size = _list_block_size(operands.key_blocks, settings.block_size)
    local, sharding, whole, block_size = localize(operands, block_size, parallel)
    if parallel.mesh is not None and not isinstance(operands.q, DTensor):
        captures = [share_gradient(x, parallel.mesh) for x in settings.captures]
        settings = Settings(*settings[:-2], captures, settings.maxima)
    offsets = {"offsets": parallel.offsets, "layout_offsets": parallel.layout_offsets}
    results = call_op(
        local, settings, sharding=sharding, whole=whole, block_size=block_size, **offsets
    )
    if isinstance(operands.q, DTensor):
        return [like_queries(x, operands.q) for x in results]
    return results


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """If torch.compile traced this call, it would always take it for true."""
    return torch.compiler.is_exporting()


def _draw_seed(q: Tensor) -> Tensor:
    def draw() -> Tensor:
        # Inductor would replace `randint` with a draw of its own, which it does not restore.
        like = torch.empty((), dtype=torch.int64, device=q.device)
        drawn: Tensor = torch.ops.aten.random.to(like, 2**62)
        return drawn

    if not torch.compiler.is_dynamo_compiling() or _is_exporting():
        return draw()
    # To save memory, torch.compile may draw again in the backward pass. Only for what is under a
    # checkpoint does it restore the generator first.
    seed: Tensor = checkpoint(draw, use_reentrant=False)
    return seed


def list_inputs(operands: Operands, settings: Settings, seed: Tensor | None, **rest: Any) -> Inputs:
    if "block_size" not in rest:
        rest["block_size"] = _list_block_size(operands.key_blocks, settings.block_size)
    return Inputs(
        query=operands.q,
        key=operands.k,
        value=operands.v,
        causal=settings.causal,
        scale=settings.scale,
        mask=operands.mask,
        sinks=operands.sinks,
        query_ids=_operands.check_ids(operands.query_ids),
        key_ids=_operands.check_ids(operands.key_ids),
        seed=seed,
        bottom_right=settings.bottom_right,
        window=_list_window(settings.window),
        dilation=_list_dilation(settings.dilation),
        softcap=settings.softcap,
        dropout=0.0 if seed is None else settings.dropout,
        key_lengths=_operands.check_ids(operands.key_lengths, "key_lengths"),
        deterministic=settings.deterministic,
        regions=settings.regions,
        captures=list(settings.captures) if settings.captures else None,
        key_blocks=_operands.check_ids(operands.key_blocks, "key_blocks"),
        maxima=settings.maxima,
        **rest,
    )


def call_op(operands: Operands, settings: Settings, **rest: Any) -> Sequence[Tensor]:
    """`operands` have the op's types and shapes, and `rest` are fields of `Inputs`."""
    dropout = settings.dropout
    if not 0 <= dropout <= 1:
        raise RuntimeError(f"dropout_p must be between 0 and 1, but is {dropout}")
    seed = _draw_seed(operands.q) if 0 < dropout < 1 else None
    out, lse = call_attention(*list_inputs(operands, settings, seed, **rest))
    out = out * 0 if dropout == 1 else out
    return (out, lse[0], lse[1].detach()) if settings.maxima else (out, lse)
