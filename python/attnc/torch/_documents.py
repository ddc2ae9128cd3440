"""Where packed documents begin. One process and a split sequence both find that here."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ._distributed import pair

# The keywords that do nothing but state boundaries. `position_ids` only implies them.
STATED_BOUNDARIES = "documents", "cu_seq_lens_q", "cu_seq_lens_k", "seq_idx"

Ids = tuple[Tensor, Tensor]


def find_documents(
    given: Mapping[str, Any],
    is_token: Tensor,
    queries: int,
    past: int | Tensor = 0,
    dropped: int = 0,
) -> Ids | None:
    """Returns the ids of the queries and of the keys, whether or not those are padding.

    The first of `documents`, `cu_seq_lens_*`, `position_ids` and `seq_idx` in `given` decides.
    `is_token` covers the keys. The queries follow `past` earlier tokens, of which a cache has
    `dropped` the first.
    """
    batch, keys = is_token.shape
    rows = torch.arange(queries, device=is_token.device) + (past - dropped)
    rows = rows.clamp(max=keys - 1)
    if (documents := given.get("documents")) is not None:
        return _from_ids(documents, is_token, rows, past, dropped)
    if (for_queries := given.get("cu_seq_lens_q")) is not None:
        if (for_keys := given.get("cu_seq_lens_k")) is None:
            for_keys = for_queries
        return (
            _from_offsets(for_queries, is_token[:, rows], queries, 0),
            _from_offsets(for_keys, is_token, past + queries, dropped),
        )
    if given.get("cu_seq_lens_k") is not None:
        raise ValueError("cu_seq_lens_k needs cu_seq_lens_q")
    positions = given.get("position_ids")
    if positions is not None and positions.dim() == 3 and len(positions) == 4:
        # Multimodal models put the positions of the text before three for time and space.
        positions = positions[0]
    if positions is not None and positions.dim() <= 2 and positions.size(-1) == queries:
        return _from_positions(positions.to(rows).expand(batch, queries), is_token, rows)
    if (documents := given.get("seq_idx")) is not None:
        return _from_ids(documents, is_token, rows, past, dropped)
    return None


def _from_ids(ids: Any, is_token: Tensor, rows: Tensor, past: int | Tensor, dropped: int) -> Ids:
    for_queries, for_keys = pair(ids)
    if for_queries is None or for_keys is None or not for_keys.dtype.is_signed:
        raise ValueError("documents must be signed ids, or a pair of them for queries and keys")
    batch, keys = is_token.shape
    given, needed = for_keys.size(-1), past + len(rows)
    complaint = "documents needs one id for each token, and for those in the cache too"
    if isinstance(needed, Tensor):
        torch._assert_async(needed <= given, complaint)
    elif given not in (needed, dropped + keys):
        raise ValueError(f"{complaint}: {needed}, not {given}")
    key_ids = pad(for_keys[..., dropped:], (0, dropped + keys - given), value=-1)
    key_ids = key_ids.to(rows.device).expand(batch, keys)
    if isinstance(ids, Tensor):
        return key_ids[:, rows], key_ids
    return for_queries.to(rows.device).expand(batch, len(rows)), key_ids


def _from_offsets(offsets: Tensor, is_token: Tensor, length: int | Tensor, dropped: int) -> Tensor:
    """As for FlashAttention, they count through all rows of the batch, with or without padding."""
    batch, count = is_token.shape
    offsets = offsets.to(is_token.device, torch.int64)
    torch._assert_async(offsets[-1] <= batch * length, "cu_seq_lens go beyond the batch's tokens")
    columns = torch.arange(count, device=is_token.device)
    places = torch.arange(batch, device=is_token.device)[:, None] * length + columns + dropped
    if not dropped:
        is_written = is_token & (columns < length)
        unpadded = is_written.flatten().cumsum(0).view(batch, count) - 1
        places = torch.where(offsets[-1] == is_written.sum(), unpadded.clamp(min=0), places)
    return torch.bucketize(places, offsets, right=True)


def _from_positions(positions: Tensor, is_token: Tensor, rows: Tensor) -> Ids:
    """A document starts where the positions jump, or after padding where they are 0."""
    is_query = is_token[:, rows]
    jumps = torch.where(is_query[:, :-1], positions.diff(dim=1) != 1, positions[:, 1:] == 0)
    query_ids = pad((jumps & is_query[:, 1:]).cumsum(1), (1, 0))
    if len(rows) == is_token.size(1):
        return query_ids, query_ids
    # A query's position also tells how many cached tokens belong to its document.
    places = torch.arange(is_token.size(1), device=rows.device) - rows[0]
    first = is_query.int().argmax(1, keepdim=True)
    distances = (is_token & (places < 0)).flip(1).cumsum(1).flip(1)
    key_ids = query_ids[:, places.clamp(0, len(rows) - 1)]
    is_earlier = distances > positions.gather(1, first).clamp(min=0)
    key_ids = torch.where(places < 0, query_ids.gather(1, first), key_ids)
    return query_ids, key_ids.masked_fill(is_earlier, -1)


def intersect(first: Ids | None, second: Ids | None) -> Ids | None:
    """Returns ids that are equal where both kinds are, and negative where either is."""
    if first is None or second is None:
        return first if second is None else second
    one, other = (torch.cat(ids, 1).long() for ids in (first, second))
    both = (one << 32) + other
    # Their ranks fit in 32 bits, and keep the order by which the kernels skip tiles.
    ranks = torch.searchsorted(both.sort(1).values, both).masked_fill((one < 0) | (other < 0), -1)
    queries = first[0].size(1)
    return ranks[:, :queries], ranks[:, queries:]
