"""Brings the tensors that PyTorch's function accepts into the op's types and shapes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64


class Operands(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    sinks: Tensor | None
    query_ids: Tensor | None
    key_ids: Tensor | None


def autocast(operands: Operands, dtype: torch.dtype) -> Operands:
    def cast(x: Tensor) -> Tensor:
        return x.to(dtype) if x.is_floating_point() and x.dtype != torch.float64 else x

    q, k, v, mask = operands[:4]
    return Operands(cast(q), cast(k), cast(v), None if mask is None else cast(mask), *operands[4:])


def convert(operands: Operands) -> Operands:
    q, k, v, mask, sinks, query_ids, key_ids = operands
    if not q.dtype == k.dtype == v.dtype or q.dtype not in _FLOATS:
        raise RuntimeError(
            f"query, key and value must have the same dtype, one of {_FLOATS}, "
            f"but have {q.dtype}, {k.dtype} and {v.dtype}"
        )
    if mask is not None and mask.dtype not in (torch.bool, q.dtype):
        if mask.dtype != torch.float32:
            raise RuntimeError(f"attn_mask must be bool, float32 or {q.dtype}, but is {mask.dtype}")
        # A bias has the type of the queries, and rounding it would change the result.
        wider = torch.promote_types(q.dtype, mask.dtype)
        q, k, v, mask = q.to(wider), k.to(wider), v.to(wider), mask.to(wider)
    for ids in (query_ids, key_ids):
        if ids is not None and (ids.is_floating_point() or ids.is_complex()):
            raise RuntimeError(f"documents must be integers, but are {ids.dtype}")
    return Operands(q, k, v, mask, None if sinks is None else sinks.float(), query_ids, key_ids)


def narrow_ids(ids: Tensor | None) -> Tensor | None:
    if ids is None or ids.dtype == torch.int32:
        return ids
    narrow = ids.to(torch.int32)
    if ids.dtype.itemsize > 4:
        torch._assert_async((narrow == ids).all(), "the ids of documents must fit in 32 bits")
    return narrow


def is_ready(operands: Operands, enable_gqa: bool) -> bool:
    """Whether `convert` and `reshape` have nothing to do, which saves most calls their time."""
    query, key, value, mask, sinks, query_ids, _ = operands
    q, k, v, dtype = query.shape, key.shape, value.shape, query.dtype
    return (
        mask is None
        and sinks is None
        and query_ids is None
        and dtype == key.dtype == value.dtype
        and dtype in _FLOATS
        and len(q) == len(k) == len(v) == 4
        and q[0] == k[0] == v[0]
        and 0 < k[1] == v[1] <= q[1]
        and (q[1] == k[1] or (enable_gqa and q[1] % k[1] == 0))
        and k[2] == v[2]
        and q[3] == k[3] > 0
        and v[3] > 0
    )


def reshape(operands: Operands, enable_gqa: bool) -> tuple[Operands, Sequence[int]]:
    """Broadcasts, and folds all batch dimensions into one. Also returns the result's leading shape."""
    q, k, v, mask, sinks, query_ids, key_ids = operands
    least = 3 if enable_gqa else 2
    if (
        min(q.dim(), k.dim(), v.dim()) < least
        or q.size(-1) != k.size(-1)
        or k.size(-2) != v.size(-2)
    ):
        raise RuntimeError(
            f"query, key and value must have at least {least} dimensions and end in [L, E], [S, E] "
            f"and [S, Ev], but have the shapes {tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}"
        )
    if enable_gqa:
        k, v = _match_groups(q.size(-3), k, v)
    # Shared K/V heads take no part in broadcasting.
    shapes = [(*x.shape[:-3], 1) if enable_gqa else x.shape[:-2] for x in (k, v)]
    leading = torch.broadcast_shapes(q.shape[:-2], *shapes)  # type: ignore[no-untyped-call]
    # A single leading dimension is taken for the batch, whose size needs no new program.
    has_heads = len(leading) > 1 or enable_gqa or (len(leading) == 1 and sinks is not None)
    has_heads = has_heads and leading[-1] != 0
    batch, heads = (leading[:-1], leading[-1]) if has_heads else (leading, 1)

    def with_heads(x: Tensor) -> Tensor:
        x = _with_dims(x, len(leading) + 2)
        return x if has_heads else x.unsqueeze(-3)

    q, k, v = with_heads(q), with_heads(k), with_heads(v)
    kv_heads = k.size(-3) if v.size(-3) == 1 else v.size(-3)
    q = _fold(q, batch, (heads, *q.shape[-2:]))
    k, v = (_fold(x, batch, (kv_heads, *x.shape[-2:])) for x in (k, v))
    q, k, v = _widen_empty_heads(q), _widen_empty_heads(k), _widen_empty_heads(v)
    if mask is not None:
        sizes = zip(reversed(mask.shape[:-2]), reversed(leading), strict=False)
        if mask.dim() > len(leading) + 2 or any(own != 1 and own != full for own, full in sizes):
            raise RuntimeError(
                f"attn_mask has the shape {tuple(mask.shape)}, which does not broadcast to "
                f"{(*leading, q.size(2), k.size(2))}"
            )
        mask = with_heads(mask)
        mask = _fold(
            mask, mask.shape[:-3] if math.prod(mask.shape[:-3]) == 1 else batch, mask.shape[-3:]
        )
    if query_ids is not None and key_ids is not None:
        query_ids, key_ids = (_fold(x, batch, x.shape[-1:]) for x in (query_ids, key_ids))
    return Operands(q, k, v, mask, sinks, query_ids, key_ids), leading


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


def _with_dims(x: Tensor, count: int) -> Tensor:
    for _ in range(count - x.dim()):
        x = x.unsqueeze(0)
    return x


def _fold(x: Tensor, batch: Sequence[int], rest: Sequence[int]) -> Tensor:
    if x.shape != (*batch, *rest):
        x = x.expand(*batch, *rest)
    return x if len(batch) == 1 else x.reshape(math.prod(batch), *rest)
