"""Brings the tensors that PyTorch's function accepts into the op's types and shapes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
# What a cache may have besides.
EIGHT_BITS = torch.float8_e4m3fn, torch.int8
_Optional = TypeVar("_Optional", Tensor, Tensor | None)


class Operands(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None = None
    sinks: Tensor | None = None
    query_ids: Tensor | None = None
    key_ids: Tensor | None = None
    key_lengths: Tensor | None = None
    key_blocks: Tensor | None = None


def autocast(operands: Operands, dtype: torch.dtype) -> Operands:
    def cast(x: Tensor) -> Tensor:
        return x.to(dtype) if x.is_floating_point() and x.dtype != torch.float64 else x

    q, k, v, mask = operands[:4]
    return Operands(cast(q), cast(k), cast(v), None if mask is None else cast(mask), *operands[4:])


def convert(operands: Operands) -> Operands:
    q, k, v, mask, sinks, query_ids, key_ids = operands[:7]
    if (query_ids is None) != (key_ids is None):
        raise ValueError("documents is a pair with a None; give the ids of both queries and keys")
    if not q.dtype == k.dtype == v.dtype in FLOATS:
        raise RuntimeError(
            f"query, key and value must have the same dtype, one of {FLOATS}, "
            f"but have {q.dtype}, {k.dtype} and {v.dtype}"
        )
    if mask is not None and mask.dtype not in (torch.bool, q.dtype):
        if mask.dtype != torch.float32:
            raise RuntimeError(f"attn_mask must be bool, float32 or {q.dtype}, but is {mask.dtype}")
        mask = mask.to(torch.promote_types(q.dtype, mask.dtype))
    if mask is operands.mask and sinks is None:
        return operands
    return Operands(q, k, v, mask, None if sinks is None else sinks.float(), *operands[5:])


def check_ids(ids: _Optional, name: str = "documents") -> _Optional:
    # Padding is a negative id, which an unsigned type would have turned into a document.
    if ids is not None and ids.dtype not in (torch.int8, torch.int16, torch.int32, torch.int64):
        raise RuntimeError(f"{name} must be signed integers, but are {ids.dtype}")
    return ids


def narrow_ids(ids: _Optional, name: str = "documents") -> _Optional:
    if ids is None or check_ids(ids, name).dtype == torch.int32:
        return ids
    narrow = ids.to(torch.int32)
    if ids.dtype.itemsize > 4:
        torch._assert_async((narrow == ids).all(), f"{name} must fit in 32 bits")
    return narrow


def fit(operands: Operands, enable_gqa: bool) -> tuple[Operands, Sequence[int] | None]:
    """Broadcasts, and folds all batch dimensions into one.

    Also returns the dimensions that the result has before its rows, or None if they are the op's.
    """
    q, k, v, mask, sinks, query_ids, key_ids, key_lengths, key_blocks = operands
    if _are_fit(q.shape, k.shape, v.shape, enable_gqa):
        if mask is None and query_ids is None and key_lengths is None and key_blocks is None:
            return operands, None
        leading, has_heads, restored = q.shape[:2], True, None
    else:
        _check_shapes(q.shape, k.shape, v.shape, 3 if enable_gqa else 2)
        if enable_gqa:
            k, v = _match_groups(q.size(-3), k, v)
        elif min(q.dim(), k.dim()) > 3 and 1 < k.size(-3) < q.size(-3):
            raise RuntimeError(
                f"query has {q.size(-3)} heads and key {k.size(-3)}, which needs enable_gqa=True"
            )
        # Shared K/V heads take no part in broadcasting.
        shapes = [(*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (k, v)]
        leading = restored = torch.broadcast_shapes(q.shape[:-2], *shapes)  # type: ignore[no-untyped-call]
        # A single leading dimension is taken for the batch, whose size needs no new program.
        has_heads = len(leading) > (0 if enable_gqa or sinks is not None else 1) and leading[-1] > 0
        q, k, v = _fit_heads(q, k, v, leading, has_heads)

    batch = leading[:-1] if has_heads else leading
    if mask is not None:
        mask = _fit_mask(mask, leading, has_heads)
    if query_ids is not None and key_ids is not None:
        query_ids = _fold(query_ids, batch, query_ids.shape[-1:])
        key_ids = _fold(key_ids, batch, key_ids.shape[-1:])
    if key_lengths is not None:
        key_lengths = _fold(key_lengths, batch, ())
    if key_blocks is not None:
        key_blocks = _fit_lists(key_blocks, leading, has_heads, k.size(1))
    return Operands(q, k, v, mask, sinks, query_ids, key_ids, key_lengths, key_blocks), restored


def _are_fit(q: torch.Size, k: torch.Size, v: torch.Size, enable_gqa: bool) -> bool:
    return (
        len(q) == len(k) == len(v) == 4
        and q[0] == k[0] == v[0]
        and 0 < k[1] == v[1] <= q[1]
        and (q[1] == k[1] or (enable_gqa and q[1] % k[1] == 0))
        and k[2] == v[2]
        and q[3] == k[3] > 0
        and v[3] > 0
    )


def _check_shapes(q: torch.Size, k: torch.Size, v: torch.Size, dims: int) -> None:
    if min(len(q), len(k), len(v)) < dims or q[-1] != k[-1] or k[-2] != v[-2]:
        raise RuntimeError(
            f"query, key and value must have at least {dims} dimensions and end in [L, E], [S, E] "
            f"and [S, Ev], but have the shapes {tuple(q)}, {tuple(k)} and {tuple(v)}"
        )


def _fit_heads(
    q: Tensor, k: Tensor, v: Tensor, leading: Sequence[int], has_heads: bool
) -> list[Tensor]:
    batch, heads = (leading[:-1], leading[-1]) if has_heads else (leading, 1)
    q, k, v = (_with_heads(x, leading, has_heads) for x in (q, k, v))
    kv_heads = k.size(-3) if v.size(-3) == 1 else v.size(-3)
    return [
        _widen_empty_heads(_fold(x, batch, (count, *x.shape[-2:])))
        for x, count in ((q, heads), (k, kv_heads), (v, kv_heads))
    ]


def _fit_mask(mask: Tensor, leading: Sequence[int], has_heads: bool) -> Tensor:
    shape = mask.shape
    sizes = zip(shape[-3::-1], leading[::-1], strict=False)
    if len(shape) > len(leading) + 2 or any(own != 1 and own != full for own, full in sizes):
        raise RuntimeError(
            f"attn_mask has the shape {tuple(shape)}, which does not broadcast to the scores, "
            f"whose shape starts with {tuple(leading)}"
        )
    mask = _with_heads(mask, leading, has_heads)
    if mask.dim() == 4:
        return mask
    batch = mask.shape[:-3]
    if math.prod(batch) != 1:
        batch = torch.Size(leading[:-1] if has_heads else leading)
    return _fold(mask, batch, mask.shape[-3:])


def _fit_lists(lists: Tensor, leading: Sequence[int], has_heads: bool, kv_heads: int) -> Tensor:
    batch, heads = (leading[:-1], leading[-1]) if has_heads else (leading, 1)
    fitted = _with_heads(lists, leading, has_heads)
    sizes = zip(fitted.shape, batch, strict=False)
    if (
        not 2 <= lists.dim() <= len(leading) + 2
        or any(own not in (1, full) for own, full in sizes)
        or fitted.size(-3) not in (1, kv_heads, heads)
    ):
        raise RuntimeError(
            f"key_blocks has the shape {tuple(lists.shape)}, but must broadcast to the batch "
            f"{tuple(batch)}, and then have 1, {kv_heads} or {heads} heads, lists and entries"
        )
    return _fold(fitted, batch, fitted.shape[-3:])


def _widen_empty_heads(x: Tensor) -> Tensor:
    """The kernels need a head size of 1, and a column of zeros changes no product."""
    return x if x.size(3) else torch.nn.functional.pad(x, (0, 1))


def _match_groups(heads: int, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    groups = k.size(-3), v.size(-3)
    if 0 in groups or heads % groups[0] or heads % groups[1]:
        raise RuntimeError(f"the {groups} heads of key and value must divide the {heads} of query")
    if groups[0] == groups[1]:
        return k, v
    return k.repeat_interleave(heads // groups[0], -3), v.repeat_interleave(heads // groups[1], -3)


def _with_heads(x: Tensor, leading: Sequence[int], has_heads: bool) -> Tensor:
    for _ in range(len(leading) + 2 - x.dim()):
        x = x.unsqueeze(0)
    return x if has_heads else x.unsqueeze(-3)


def _fold(x: Tensor, batch: Sequence[int], rest: Sequence[int]) -> Tensor:
    if x.shape != (*batch, *rest):
        x = x.expand(*batch, *rest)
    return x if len(batch) == 1 else x.reshape(math.prod(batch), *rest)
