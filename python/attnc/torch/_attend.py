"""The steps from what a user passes to the op, and back. torch.compile traces all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.distributed.tensor import DTensor

from . import _operands
from ._distributed import Parallel, like_queries, localize
from ._operands import Operands
from ._ops import attention

Window = tuple[int | None, int | None]
Dilation = Sequence[tuple[int, int]]
Documents = Tensor | tuple[Tensor, Tensor]

_ALONE = Parallel("auto", None, None, None)


class Variant(NamedTuple):
    causal: bool
    scale: float | None
    bottom_right: bool
    window: Window | None
    dilation: Dilation | None
    softcap: float | None
    dropout: float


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


def _refuse_unsupported(operands: Operands) -> None:
    if operands.q.is_nested or operands.k.is_nested or operands.v.is_nested:
        raise NotImplementedError("nested tensors are not supported; pack them, with `documents`")
    # PyTorch would drop the tangents without a word.
    if forward_ad._current_level >= 0 and any(
        x is not None and forward_ad.unpack_dual(x).tangent is not None for x in operands[:5]
    ):
        raise NotImplementedError("attnc's attention has no forward-mode derivative")


def attend(
    operands: Operands, enable_gqa: bool, variant: Variant, parallel: Parallel
) -> tuple[Tensor, Tensor]:
    causal, scale, bottom_right, window, dilation, softcap, dropout = variant
    if not 0 <= dropout <= 1:
        raise RuntimeError(f"dropout_p must be between 0 and 1, but is {dropout}")
    _refuse_unsupported(operands)
    device_type = "cuda" if operands.q.is_cuda else "cpu"
    if torch.is_autocast_enabled(device_type):
        operands = _operands.autocast(operands, torch.get_autocast_dtype(device_type))
    dtype, leading = operands.q.dtype, None
    if not _operands.is_ready(operands, enable_gqa):
        value_size = operands.v.shape[-1:]
        operands, leading = _operands.reshape(_operands.convert(operands), enable_gqa)

    whole_q, sharding, whole = operands.q, "", list[int]()
    if parallel != _ALONE or DTensor in map(type, operands):
        operands, sharding, whole = localize(operands, parallel)
    q, k, v, mask, sinks, query_ids, key_ids = operands
    if query_ids is not None:
        query_ids, key_ids = _operands.narrow_ids(query_ids), _operands.narrow_ids(key_ids)
    seed = torch.randint(2**62, (), device=q.device) if 0 < dropout < 1 else None
    out, lse = attention(
        *(q, k, v, causal, scale, mask, sinks, query_ids, key_ids, seed),
        *(bottom_right, _list_window(window), _list_dilation(dilation), softcap),
        *(0.0 if seed is None else dropout, sharding, whole),
    )
    if dropout == 1:
        out = out * 0
    if sharding and isinstance(whole_q, DTensor):
        out, lse = like_queries(out, whole_q), like_queries(lse, whole_q)
    if leading is not None:
        out = out if value_size[0] else out[..., :0]
        rows = *leading, out.size(2)
        out, lse = out.reshape(rows + value_size).to(dtype), lse.reshape(rows)
    return out, lse
