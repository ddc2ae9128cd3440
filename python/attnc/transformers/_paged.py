"""Continuous batching, as in `generate_batch`, on the pages of Transformers' own cache."""

import functools
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.generation.continuous_batching import ContinuousBatchingManager, initialization

from ..flash_attn import flash_attn_varlen_func, flash_attn_with_kvcache
from ._support import NAME

_PAGED = f"paged|{NAME}"
# What the cache has for a layer without a window.
_NO_WINDOW = 1


def _find_pages(slots: Tensor, offsets: Tensor, longest: int, page_size: int) -> Tensor:
    """`slots` has the place in the pool of each key, sequence by sequence."""
    firsts = offsets[:-1, None] + torch.arange(0, longest, page_size, device=slots.device)
    return (slots[firsts.clamp(max=slots.size(0) - 1)] // page_size).int()


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    cache: Any,
    cu_seq_lens_q: Tensor,
    cu_seq_lens_k: Any,
    max_seqlen_k: Any,
    read_index: list[Tensor],
    write_index: list[Tensor],
    block_table: Tensor | None = None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layer = module.layer_idx
    group, member = cache.layer_index_to_group_indices[layer]
    window = cache.sliding_windows[layer]
    if isinstance(cu_seq_lens_k, dict):
        kind = "full_attention" if window == _NO_WINDOW else "sliding_attention"
        cu_seq_lens_k, max_seqlen_k = cu_seq_lens_k[kind], max_seqlen_k[kind]
    options: dict[str, Any] = {"softmax_scale": scaling, "softcap": softcap, "s_aux": s_aux}
    options |= {"causal": True, "window_size": (-1 if window == _NO_WINDOW else window - 1, 0)}
    q, k, v = (x[0].transpose(0, 1) for x in (query, key, value))

    slots = read_index[group]
    if block_table is None and (window != _NO_WINDOW or slots.numel() == 0):
        # The slots of a window are a ring, and whole prompts need no cache.
        k, v = cache.update(key, value, layer, read_index, write_index)
        return flash_attn_varlen_func(q, k, v, cu_seq_lens_q, cu_seq_lens_k, **options), None
    if block_table is None:
        table = _find_pages(slots, cu_seq_lens_k, max_seqlen_k, cache.block_size)
    else:
        table = block_table[group]
    k_pool, v_pool = (
        pools[member].unflatten(0, (-1, cache.block_size))
        for pools in (cache.key_cache, cache.value_cache)
    )
    options |= {"cache_seqlens": (cu_seq_lens_k - cu_seq_lens_q).diff(), "block_table": table}
    out = flash_attn_with_kvcache(q, k_pool, v_pool, k, v, cu_seqlens_q=cu_seq_lens_q, **options)
    return out, None


def register_paged_attention() -> None:
    """Transformers would switch to flash-attn where that is installed, and gives only it tables."""
    AttentionInterface.register(_PAGED, _attend)
    switch = ContinuousBatchingManager.switch_to_cb_friendly_attn
    limit_tables = initialization.ensure_decode_fast_path_is_available

    @functools.wraps(switch)
    def keep_attnc(manager: Any, model: Any) -> None:
        if model.config._attn_implementation == NAME:
            model.set_attn_implementation(_PAGED)
            manager._original_attn_impl = NAME
        switch(manager, model)

    @functools.wraps(limit_tables)
    def keep_tables(config: Any, *arguments: Any, **keywords: Any) -> None:
        if config._attn_implementation != _PAGED:
            limit_tables(config, *arguments, **keywords)

    ContinuousBatchingManager.switch_to_cb_friendly_attn = keep_attnc  # type: ignore[method-assign, assignment]
    initialization.ensure_decode_fast_path_is_available = keep_tables
