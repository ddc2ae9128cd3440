"""Continuous batching, as in `generate_batch`, on the pages of Transformers' own cache."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import AttentionInterface
from transformers.generation.continuous_batching import ContinuousBatchingManager, initialization

from ..flash_attn import flash_attn_varlen_func, flash_attn_with_kvcache
from ._support import NAME

_PAGED = f"{NAME}_paged"
# What the cache has for a layer without a window.
_NO_WINDOW = 1
# Those of the queries and of the keys.
Offsets = Sequence[Tensor]


def _to_rows(states: Sequence[Tensor]) -> list[Tensor]:
    return [x[0].transpose(0, 1) for x in states]


def _find_pages(slots: Tensor, offsets: Tensor, longest: int, page_size: int) -> Tensor:
    """`slots` has the place in the pool of each key, sequence by sequence."""
    firsts = offsets[:-1, None] + torch.arange(0, longest, page_size, device=slots.device)
    return (slots[firsts.clamp(max=slots.size(0) - 1)] // page_size).int()


def _attend_in_pool(
    rows: Sequence[Tensor], pools: Sequence[Tensor], table: Tensor, offsets: Offsets, options: Any
) -> Tensor:
    """Writes the new keys and values first."""
    (q, k, v), (for_queries, for_keys) = rows, offsets
    options = options | {"cache_seqlens": (for_keys - for_queries).diff(), "block_table": table}
    out: Tensor = flash_attn_with_kvcache(
        q, pools[0], pools[1], k, v, cu_seqlens_q=for_queries, **options
    )
    return out


def _attend_with_update(layer: int, states: Sequence[Tensor], given: Any, options: Any) -> Any:
    """Transformers 5.17 leaves it to attention to update the cache."""
    cache, table = given["cache"], given.get("block_table")
    if not hasattr(cache, "layer_index_to_group_indices"):
        raise NotImplementedError(
            f"attnc does not know the paged cache of Transformers {transformers.__version__}"
        )
    group, member = cache.layer_index_to_group_indices[layer]
    window = cache.sliding_windows[layer]
    for_keys, longest = given["cu_seq_lens_k"], given["max_seqlen_k"]
    if isinstance(for_keys, dict):
        kind = "full_attention" if window == _NO_WINDOW else "sliding_attention"
        for_keys, longest = for_keys[kind], longest[kind]
    options = options | {"window_size": (-1 if window == _NO_WINDOW else window - 1, 0)}
    rows, offsets = _to_rows(states), (given["cu_seq_lens_q"], for_keys)

    slots = given["read_index"][group]
    if table is None and (window != _NO_WINDOW or slots.numel() == 0):
        # The slots of a window are a ring, and whole prompts need no cache.
        k, v = cache.update(*states[1:], layer, given["read_index"], given["write_index"])
        return flash_attn_varlen_func(rows[0], k, v, *offsets, **options)
    size = cache.block_size
    table = _find_pages(slots, for_keys, longest, size) if table is None else table[group]
    pools = [each[member].unflatten(0, (-1, size)) for each in (cache.key_cache, cache.value_cache)]
    return _attend_in_pool(rows, pools, table, offsets, options)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sliding_window: int | None = None,
    **given: Any,
) -> tuple[Tensor, None]:
    options: dict[str, Any] = {"softmax_scale": scaling, "softcap": softcap, "s_aux": s_aux}
    options["causal"] = True
    if given.get("cache") is not None:
        return _attend_with_update(module.layer_idx, (query, key, value), given, options), None

    # In later versions the layer has either gathered its keys, or named its pools.
    options["window_size"] = -1 if sliding_window is None else sliding_window - 1, 0
    q, k, v = rows = _to_rows((query, key, value))
    # Without offsets, Transformers runs one sequence to learn the cache's shapes.
    offsets = [
        given[name] if name in given else torch.tensor([0, len(x)], device=x.device).int()
        for name, x in (("cu_seq_lens_q", q), ("cu_seq_lens_k", k))
    ]
    if given.get("block_table") is None:
        return flash_attn_varlen_func(q, k, v, offsets[0], offsets[1], **options), None
    pools = given["k_cache"], given["v_cache"]
    return _attend_in_pool(rows, pools, given["block_table"], offsets, options), None


def _keep_tables(name: str) -> None:
    """Transformers gives tables of pages only to flash-attn, and has that decided by `name`."""
    decide = getattr(initialization, name)

    @functools.wraps(decide)
    def keep(config: Any, *arguments: Any, **keywords: Any) -> None:
        text = config.get_text_config()
        has_window = getattr(text, "sliding_window", None) is not None
        kinds = getattr(text, "layer_types", None) or [
            "sliding" if has_window else "full_attention"
        ]
        if config._attn_implementation != _PAGED or set(kinds) != {"full_attention"}:
            decide(config, *arguments, **keywords)

    setattr(initialization, name, keep)


def register_paged_attention() -> None:
    """Transformers would switch to flash-attn where that is installed, or refuse our name."""
    AttentionInterface.register(_PAGED, _attend)
    switch = ContinuousBatchingManager.switch_to_cb_friendly_attn

    @functools.wraps(switch)
    def keep_attnc(manager: Any, model: Any, *arguments: Any, **keywords: Any) -> None:
        if model.config._attn_implementation == NAME:
            model.set_attn_implementation(_PAGED)
            manager._original_attn_impl = NAME
        if model.config._attn_implementation != _PAGED:
            switch(manager, model, *arguments, **keywords)

    ContinuousBatchingManager.switch_to_cb_friendly_attn = keep_attnc  # type: ignore[method-assign, assignment]
    for name in ("ensure_decode_fast_path_is_available", "ensure_block_table_is_available"):
        if hasattr(initialization, name):
            _keep_tables(name)
