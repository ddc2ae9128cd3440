"""From flash-attn's conventions to the op's: tokens before heads, and masks at the bottom right."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..torch._attend import BlockSize, Settings, call_op
from ..torch._operands import EIGHT_BITS, FLOATS, Operands, narrow_ids

Descale = Tensor | float | None
E4M3 = torch.float8_e4m3fn

_ALIBI = """score {{
^bb0(%s: {real}, %b: index, %h: index, %i: index, %j: index,
     %slopes: tensor<?x?xf32>, %diagonals: tensor<?xi32>):
  %slope = tensor.extract %slopes[%b, %h] : tensor<?x?xf32>
  %diagonal = tensor.extract %diagonals[%b] : tensor<?xi32>
  %ahead = arith.subi %j, %i : index
  %narrow = arith.index_cast %ahead : index to i32
  %offset = arith.subi %narrow, %diagonal : i32
  %steps = math.absi %offset : i32
  %distance = arith.sitofp %steps : i32 to f32
  %penalty = arith.mulf %slope, %distance : f32
  {widen}
  %score = arith.subf %s, {penalty} : {real}
  attn.yield %score : {real}
}}"""
_ALIBI_F32 = _ALIBI.format(real="f32", widen="", penalty="%penalty")
_ALIBI_F64 = _ALIBI.format(
    real="f64", widen="%wide = arith.extf %penalty : f32 to f64", penalty="%wide"
)


class Variant(NamedTuple):
    """The arguments that all functions share."""

    dropout_p: float
    softmax_scale: float | None
    causal: bool
    window_size: Sequence[int | None] | None
    softcap: float | None
    alibi_slopes: Tensor | None
    deterministic: bool
    sinks: Tensor | None = None
    key_blocks: Tensor | None = None
    block_size: BlockSize | None = None
    q_descale: Descale = None

    @property
    def window(self) -> tuple[int, int] | None:
        left, right = [-1 if n is None else max(n, -1) for n in self.window_size or (-1, -1)]
        right = -1 if self.causal else right
        return None if left == right == -1 else (left, right)


class Storage(NamedTuple):
    """Where the rows of each sequence are."""

    query_offsets: Tensor | None = None
    key_offsets: Tensor | None = None
    key_lengths: Tensor | None = None
    # A table, or one page for each sequence.
    pages: Tensor | None = None
    k_scales: Tensor | None = None
    v_scales: Tensor | None = None


def to_heads_first(x: Tensor) -> Tensor:
    return (x.unsqueeze(0) if x.dim() == 3 else x).transpose(1, 2)


def expect_dims(layout: str, **tensors: Tensor) -> None:
    for name, x in tensors.items():
        if x.dim() != layout.count(",") + 1:
            raise ValueError(f"{name} must be ({layout}), but has the shape {tuple(x.shape)}")


def read_indices(name: str, indices: Tensor, count: int, dims: int = 1) -> Tensor:
    if indices.dim() != dims or indices.size(0) != count:
        shape = f"({count}, pages)" if dims == 2 else f"({count},)"
        raise ValueError(f"{name} must have the shape {shape}, but has {tuple(indices.shape)}")
    return narrow_ids(indices, name)


def _read_scale(name: str, given: Descale, cache: Tensor, count: int) -> Tensor:
    if not isinstance(given, Tensor):
        given = cache.new_full((), 1.0 if given is None else given, dtype=torch.float32)
    if given.dim() == 3 and given.shape == cache.shape[:3] and given.dtype == torch.float32:
        return given.transpose(1, 2)
    shape = count, cache.size(-2)
    sizes = zip(given.shape[::-1], shape[::-1], strict=False)
    if given.dim() > 2 or any(own not in (1, full) for own, full in sizes):
        raise ValueError(
            f"{name} must broadcast to {shape}, or be float32 of {tuple(cache.shape[:-1])}, "
            f"but has the shape {tuple(given.shape)}"
        )
    return given.float().expand(shape)


def read_scales(
    cache: Tensor, count: int, k_descale: Descale, v_descale: Descale
) -> tuple[Tensor | None, Tensor | None]:
    """Returns them by sequence and head, or like the cache without its last dimension."""
    if k_descale is None and v_descale is None:
        return None, None
    if cache.dtype not in EIGHT_BITS:
        raise ValueError(
            f"k_descale and v_descale are for caches of {EIGHT_BITS}, but this has {cache.dtype}"
        )

    k_scales = _read_scale("k_descale", k_descale, cache, count)
    is_shared = v_descale is k_descale
    v_scales = k_scales if is_shared else _read_scale("v_descale", v_descale, cache, count)
    if k_scales.dim() != v_scales.dim():
        raise ValueError("k_descale and v_descale must both be for each token, or neither")
    return k_scales, v_scales


def check_tensors(q: Tensor, k: Tensor, v: Tensor) -> None:
    is_widened = k.dtype in EIGHT_BITS and q.dtype != torch.float64
    is_valid = (q.dtype in FLOATS and is_widened) or k.dtype == q.dtype in (*FLOATS, E4M3)
    if not is_valid or k.dtype != v.dtype:
        raise ValueError(
            f"q, k and v must share one of {(*FLOATS, E4M3)}, or k and v one of {EIGHT_BITS}, "
            f"but have {q.dtype}, {k.dtype} and {v.dtype}"
        )
    heads, groups = q.size(-2), k.size(-2)
    if k.shape[:-1] != v.shape[:-1] or q.size(-1) != k.size(-1) or not groups or heads % groups:
        raise ValueError(
            "k and v must differ only in their head size, k must have that of q, and its heads "
            f"must divide those of q, but the shapes are {tuple(q.shape)}, {tuple(k.shape)} and "
            f"{tuple(v.shape)}"
        )


def _count_rows(x: Tensor, offsets: Tensor | None, count: int) -> Tensor:
    return x.new_full((count,), x.size(1), dtype=torch.int32) if offsets is None else offsets.diff()


def _count_sequences(q: Tensor, storage: Storage) -> int:
    return q.size(0) if storage.query_offsets is None else storage.query_offsets.size(0) - 1


def widen_type(q: Tensor) -> torch.dtype:
    """That of the result."""
    return torch.bfloat16 if q.dtype == E4M3 else q.dtype


def _scale_queries(q: Tensor, k: Tensor, q_descale: Descale, storage: Storage) -> Storage:
    """A score has one scale of each, so K's takes that of Q."""
    if q.dtype != E4M3:
        raise ValueError(f"q_descale is for a q of {E4M3}, but this has {q.dtype}")
    count = _count_sequences(q, storage)
    scales = _read_scale("q_descale", q_descale, k, count)
    if any(each is not None and each.dim() == 3 for each in (scales, storage.k_scales)):
        raise ValueError("q_descale does not go with a scale for each token")
    if storage.k_scales is None:
        return storage._replace(k_scales=scales, v_scales=torch.ones_like(scales))
    return storage._replace(k_scales=scales * storage.k_scales)


def _capture_alibi(q: Tensor, k: Tensor, slopes: Tensor, storage: Storage) -> list[Tensor]:
    count = _count_sequences(q, storage)
    if slopes.shape not in ((q.size(-2),), (count, q.size(-2))):
        raise ValueError(
            f"alibi_slopes must have the shape ({q.size(-2)},) or ({count}, {q.size(-2)}), "
            f"but has {tuple(slopes.shape)}"
        )
    keys = storage.key_lengths
    keys = _count_rows(k, storage.key_offsets, count) if keys is None else keys
    diagonals = keys - _count_rows(q, storage.query_offsets, count)
    return [slopes.detach().float().expand(count, -1), diagonals]


def attend(
    q: Tensor, k: Tensor, v: Tensor, variant: Variant, storage: Storage
) -> tuple[Tensor, Tensor]:
    """Returns `out` like `q`, and `lse` with its heads first."""
    check_tensors(q, k, v)
    if not 0 <= variant.dropout_p < 1:
        raise ValueError(f"dropout_p must be from 0 to below 1, but is {variant.dropout_p}")
    if variant.q_descale is not None:
        storage = _scale_queries(q, k, variant.q_descale, storage)
    has_eight_bits, q = q.dtype == E4M3, q.to(widen_type(q))
    window = variant.window
    settings = Settings(
        causal=bool(variant.causal),
        scale=variant.softmax_scale,
        bottom_right=bool(variant.causal) or window is not None,
        window=window,
        dilation=None,
        softcap=variant.softcap if variant.softcap and variant.softcap > 0 else None,
        dropout=variant.dropout_p,
        deterministic=bool(variant.deterministic),
        block_size=variant.block_size,
    )
    if variant.alibi_slopes is not None:
        settings = settings._replace(
            regions=_ALIBI_F64 if q.dtype == torch.float64 else _ALIBI_F32,
            captures=_capture_alibi(q, k, variant.alibi_slopes, storage),
        )
    sinks = None if variant.sinks is None else variant.sinks.float()
    clauses = storage._asdict()
    q4, k4, v4 = map(to_heads_first, (q, k, v))
    lists = variant.key_blocks
    if lists is not None:
        expect_dims("batch or 1, heads, lists, entries", key_blocks=lists)
        lists = lists.expand(q4.size(0), -1, -1, -1)
    operands = Operands(q4, k4, v4, None, sinks, None, None, clauses.pop("key_lengths"), lists)
    out, lse = call_op(operands, settings, eight_bit_products=has_eight_bits, **clauses)
    out = out.transpose(1, 2).contiguous()
    return (out.squeeze(0), lse.squeeze(0)) if q.dim() == 3 else (out, lse)
