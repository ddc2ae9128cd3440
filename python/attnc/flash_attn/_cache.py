"""A step of generation: writes the new keys and values into a cache, and attends over it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..torch._pages import update_pages
from ._attend import (
    Descale,
    Storage,
    Variant,
    attend,
    check_tensors,
    expect_dims,
    read_indices,
    read_scales,
    widen_type,
)


def _find_positions(x: Tensor, offsets: Tensor | None, starts: Tensor, advances: bool) -> Tensor:
    """Of each token of `x`. Without `advances`, all of a sequence are at its start."""
    steps = torch.arange(x.size(-3), device=x.device)
    if offsets is None:
        return starts[:, None] + steps * advances
    sequences = torch.searchsorted(offsets[1:-1].contiguous(), steps, right=True)
    positions = starts[sequences] + (steps - offsets[sequences]) * advances
    return torch.where((offsets[0] <= steps) & (steps < offsets[-1]), positions, 0)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, interleaved: bool) -> Tensor:
    size = 2 * cos.size(-1)
    if cos.dim() != 2 or cos.shape != sin.shape or size > x.size(-1):
        raise ValueError(
            f"rotary_cos and rotary_sin must both be (positions, at most {x.size(-1) // 2}), "
            f"but have the shapes {tuple(cos.shape)} and {tuple(sin.shape)}"
        )
    wide = torch.promote_types(x.dtype, torch.float32)
    cos, sin = (table[positions].unsqueeze(-2).to(wide) for table in (cos, sin))
    shape, dim = ((-1, 2), -1) if interleaved else ((2, -1), -2)
    first, second = torch.unflatten(x[..., :size], -1, shape).unbind(dim)
    turned = torch.stack([first * cos - second * sin, first * sin + second * cos], dim)
    return torch.cat([turned.flatten(-2).to(x.dtype), x[..., size:]], -1)


def _skip_left_padding(
    caches: Sequence[Tensor], storage: Storage, padding: Tensor
) -> tuple[list[Tensor], Storage]:
    """Makes each token a page, so that a table can start anywhere."""
    assert storage.pages is not None
    assert storage.key_lengths is not None
    capacity = caches[0].size(1)
    tokens = padding[:, None] + torch.arange(capacity, dtype=torch.int32, device=padding.device)
    is_inside = (tokens >= 0) & (tokens < capacity)
    table = torch.where(is_inside, storage.pages[:, None] * capacity + tokens, -1)
    storage = storage._replace(pages=table, key_lengths=storage.key_lengths - padding)
    return [cache.flatten(0, 1).unsqueeze(1) for cache in caches], storage


def _read_pages(
    cache: Tensor, count: int, table: Tensor | None, entries: Tensor | None, is_padded: bool
) -> Tensor:
    if table is not None:
        if entries is not None or is_padded:
            raise ValueError("a block_table goes with neither cache_batch_idx nor cache_leftpad")
        return read_indices("block_table", table, count, dims=2)
    if entries is not None:
        return read_indices("cache_batch_idx", entries, count)
    if cache.size(0) < count:
        raise ValueError(f"k_cache has {cache.size(0)} batch entries, but q has {count} sequences")
    return torch.arange(count, dtype=torch.int32, device=cache.device)


def _check_new_rows(name: str, rows: Tensor, cache: Tensor, q: Tensor, like: Tensor) -> None:
    if rows.shape != (*like.shape[:-2], *cache.shape[2:]) or rows.dtype not in (
        widen_type(q),
        cache.dtype,
    ):
        raise ValueError(
            f"{name} must end in {tuple(cache.shape[2:])} and be {widen_type(q)}, "
            f"but is {tuple(rows.shape)} of {rows.dtype}"
        )


@torch.no_grad()
def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor | None,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int | None] | None = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
    *,
    page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | None = None,
    q_descale: Descale = None,
    k_descale: Descale = None,
    v_descale: Descale = None,
    head_dim_v: int | None = None,
    s_aux: Tensor | None = None,
    deterministic: bool = False,
    key_blocks: Tensor | None = None,
    block_size: tuple[int, int] | None = None,
) -> Any:
    """Appends `k` and `v` to the caches in place, at `cache_seqlens`, and attends. No gradient.

    The caches are `(batch, capacity, heads, head size)`, or with a `block_table` pools of `(pages,
    page size, heads, head size)`. Any page size and any strides do.

    Args:
        num_splits: any but 0 fixes how the keys are split, as `deterministic` does.
        page_table: another name for `block_table`.
        cu_seqlens_q: `q` is then `(tokens, heads, head size)`, and so may `k` and `v` be.
        cu_seqlens_k_new: the offsets of such `k` and `v`, if they are not those of `q`.
        max_seqlen_q: is not needed.
        q_descale: what multiplies a `q` of float8_e4m3fn. The result then has bfloat16.
        k_descale: what multiplies a cache of float8_e4m3fn or int8, and divides the new rows. It
            broadcasts to `(sequences, heads)`. Or it has the cache's first three dimensions, and
            then receives the scale of each new row.
        v_descale: likewise.
        head_dim_v: with `v_cache=None`, V is so many of K's first columns, and is read with them.
        s_aux: a sink for each head.
        deterministic: a sequence's bits do not depend on the others.
        key_blocks: with `block_size`, as in `attnc.torch.scaled_dot_product_attention`. Entries
            count within a sequence. Under `cu_seqlens_q` it is `(1, heads, tokens, entries)`.
    """
    caches = [k_cache] if v_cache is None else [k_cache, v_cache]
    if v_cache is None:
        if head_dim_v is None or not 0 < head_dim_v <= k_cache.size(-1) or v is not None:
            raise ValueError(
                f"without a v_cache, head_dim_v must be from 1 to {k_cache.size(-1)}, and v None"
            )
        v_descale = k_descale if v_descale is None else v_descale
    elif head_dim_v not in (None, v_cache.size(-1)):
        raise ValueError(f"head_dim_v is {head_dim_v}, but v_cache has {v_cache.size(-1)} columns")
    elif (k is None) != (v is None):
        raise ValueError("k and v must both be given if one is")
    for name, cache in zip(("k_cache", "v_cache"), caches, strict=False):
        expect_dims("batch or pages, tokens, heads, head size", **{name: cache})
    expect_dims("batch, " * (cu_seqlens_q is None) + "tokens, heads, head size", q=q)
    check_tensors(q, k_cache, caches[-1])
    count = q.size(0) if cu_seqlens_q is None else cu_seqlens_q.size(0) - 1
    offsets = (
        None if cu_seqlens_q is None else read_indices("cu_seqlens_q", cu_seqlens_q, count + 1)
    )
    if block_table is not None and page_table is not None:
        raise ValueError("page_table is another name for block_table; give only one")
    table = page_table if block_table is None else block_table
    pages = _read_pages(k_cache, count, table, cache_batch_idx, cache_leftpad is not None)
    scales = read_scales(k_cache, count, k_descale, v_descale)
    if cache_leftpad is not None and scales[0] is not None and scales[0].dim() == 3:
        raise ValueError("cache_leftpad does not go with a k_descale for each token")

    if cache_seqlens is None:
        if k is not None:
            raise ValueError("cache_seqlens must say where to append k")
        cache_seqlens = k_cache.size(1) * (1 if table is None else table.size(1))
    if not isinstance(cache_seqlens, Tensor):
        cache_seqlens = pages.new_full((count,), cache_seqlens)
    lengths = read_indices("cache_seqlens", cache_seqlens, count)
    options = softmax_scale, causal, window_size, softcap, alibi_slopes
    variant = Variant(
        0.0, *options, deterministic or num_splits != 0, s_aux, key_blocks, block_size, q_descale
    )
    rotates = rotary_cos is not None or rotary_sin is not None
    if rotates and (k is None or rotary_cos is None or rotary_sin is None):
        raise ValueError("rotary_cos and rotary_sin need each other, and a k to append")

    if k is not None:
        new_offsets = offsets if k.dim() == 3 else None
        if cu_seqlens_k_new is not None:
            new_offsets = read_indices("cu_seqlens_k_new", cu_seqlens_k_new, count + 1)
        expect_dims("batch, " * (new_offsets is None) + "tokens, heads, head size", k=k)
        for name, rows, cache in zip("kv", (k, v), caches, strict=False):
            assert rows is not None
            _check_new_rows(name, rows, cache, q, k)
        if rotary_cos is not None and rotary_sin is not None:
            is_local = causal or variant.window is not None
            q, k = (
                _rotate(x, rotary_cos, rotary_sin, positions, rotary_interleaved)
                for x, positions in (
                    (q, _find_positions(q, offsets, lengths, is_local)),
                    (k, _find_positions(k, new_offsets, lengths, advances=True)),
                )
            )
        update_pages(k_cache, v_cache, k, v, lengths, pages, new_offsets, *scales)
        lengths = lengths + (k.size(1) if new_offsets is None else new_offsets.diff())

    storage = Storage(offsets, None, lengths, pages, *scales)
    if cache_leftpad is not None:
        padding = read_indices("cache_leftpad", cache_leftpad, count)
        caches, storage = _skip_left_padding(caches, storage, padding)
    out, lse = attend(q, caches[0], caches[-1][..., :head_dim_v], variant, storage)
    return (out, lse) if return_softmax_lse else out
