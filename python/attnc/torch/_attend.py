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
    split_inner_batches,
)
from ._inputs import COMMON_COUNT, Inputs
from ._operands import Operands
from ._ops import IS_COUNTED
from ._peers import find_peers, register_mesh
from ._transforms import call_attention

Window = tuple[int | None, int | None]
Dilation = Sequence[tuple[int, int]]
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
    # See `Inputs`.
    regions: str = ""
    captures: Sequence[Tensor] = ()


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


def attend(
    operands: Operands, enable_gqa: bool, settings: Settings, parallel: Parallel | None
) -> tuple[Tensor, Tensor]:
    """`parallel` is None if the caller says nothing about ranks."""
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


def _attend(
    operands: Operands, enable_gqa: bool, settings: Settings, parallel: Parallel | None
) -> tuple[Tensor, Tensor]:
    q, k, v = operands[:3]
    if q.is_nested or k.is_nested or v.is_nested:
        raise NotImplementedError("nested tensors are not supported; pack them, with `documents`")
    if parallel is not None:
        operands, parallel = follow_layout(operands, parallel)
    device_type = "cuda" if q.is_cuda else "cpu"
    if torch.is_autocast_enabled(device_type):
        operands = _operands.autocast(operands, torch.get_autocast_dtype(device_type))
    if isinstance(q, DTensor):
        operands = gather_inner_batches(operands)
    fitted, leading = _operands.fit(_operands.convert(operands), enable_gqa)
    out, lse = _attend_on_ranks(fitted, settings, parallel)
    if leading is not None:
        rows = *leading, q.size(-2)
        out, lse = (
            (out if v.size(-1) else out[..., :0]).reshape(*rows, v.size(-1)),
            lse.reshape(rows),
        )
        if isinstance(q, DTensor) and q.dim() == out.dim() > 4:
            out, lse = split_inner_batches(out, q), split_inner_batches(lse, q)
    return out, lse


def _attend_on_ranks(
    operands: Operands, settings: Settings, parallel: Parallel | None
) -> tuple[Tensor, Tensor]:
    if parallel is None and DTensor not in map(type, operands):
        return call_op(operands, settings)
    parallel = parallel or Parallel()
    local, sharding, whole = localize(operands, parallel)
    offsets = {"offsets": parallel.offsets, "layout_offsets": parallel.layout_offsets}
    out, lse = call_op(local, settings, sharding=sharding, whole=whole, **offsets)
    if isinstance(operands.q, DTensor):
        return like_queries(out, operands.q), like_queries(lse, operands.q)
    return out, lse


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


def call_op(operands: Operands, settings: Settings, **rest: Any) -> tuple[Tensor, Tensor]:
    """`operands` have the op's types and shapes, and `rest` are fields of `Inputs`."""
    q, k, v, mask, sinks, query_ids, key_ids, key_lengths = operands
    causal, scale, bottom_right, window, dilation, softcap, dropout, deterministic = settings[:8]
    if not 0 <= dropout <= 1:
        raise RuntimeError(f"dropout_p must be between 0 and 1, but is {dropout}")
    is_plain = window is None and dilation is None and softcap is None and query_ids is None
    has_more = bottom_right or dropout or deterministic or settings.regions or len(rest) > 0
    if is_plain and not has_more and key_lengths is None:
        # What is left out takes its default, and costs no time.
        inputs = Inputs(q, k, v, causal=causal, scale=scale, mask=mask, sinks=sinks)
        out, lse = call_attention(*inputs[:COMMON_COUNT])
        return out, lse
    seed = _draw_seed(q) if 0 < dropout < 1 else None
    inputs = Inputs(
        query=q,
        key=k,
        value=v,
        causal=causal,
        scale=scale,
        mask=mask,
        sinks=sinks,
        query_ids=_operands.narrow_ids(query_ids),
        key_ids=_operands.narrow_ids(key_ids),
        seed=seed,
        bottom_right=bottom_right,
        window=_list_window(window),
        dilation=_list_dilation(dilation),
        softcap=softcap,
        dropout=0.0 if seed is None else dropout,
        key_lengths=_operands.narrow_ids(key_lengths, "key_lengths"),
        deterministic=deterministic,
        regions=settings.regions,
        captures=list(settings.captures) if settings.captures else None,
        **rest,
    )
    out, lse = call_attention(*inputs)
    return out * 0 if dropout == 1 else out, lse
