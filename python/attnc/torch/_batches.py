"""Splits a batch along its sequence, and restores it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard
from torch.nn.functional import pad

from ._peers import rank_in
from ._plan import compile_main
from ._sharding import spell_mesh, spell_sharding

_IGNORED_LABEL = -100


class SplitPadding(Tensor):
    """A shard of `attention_mask`. Its type tells attention that the sequence is split."""


def _positions(mesh: DeviceMesh, layout: str, length: int, rank: int) -> Tensor:
    """The compiler defines the layouts, so it is asked."""
    sharding = spell_sharding([0] * mesh.ndim, 1, layout, sequence_dim=0)
    argument = f"%x: tensor<?xi8> {{attn.sharding = #attn.sharding{sharding}}}"
    entry = compile_main(
        f"{spell_mesh(mesh.shape)}\nfunc.func @main({argument}) {{ return }}", "cpu"
    )
    return torch.from_numpy(entry.part(0, (length,), rank).positions[0].to_array())


def split_sequence(
    tensor: Tensor, mesh: DeviceMesh, layout: str = "contiguous", *, dim: int = 1
) -> Tensor:
    """Returns this rank's part of a tensor that all ranks of `mesh` have."""
    positions = _positions(mesh, layout, tensor.size(dim), rank_in(mesh))
    return tensor.index_select(dim, positions.to(tensor.device))


def restore_sequence(
    part: Tensor, mesh: DeviceMesh, layout: str = "contiguous", *, seq_len: int, dim: int = 1
) -> Tensor:
    """Gathers the whole tensor on every rank. The gradient of `part` is its part of the whole's."""
    positions = [_positions(mesh, layout, seq_len, rank) for rank in range(mesh.size())]
    if part.size(dim) != (expected := len(positions[rank_in(mesh)])):
        raise ValueError(
            f"this rank holds {expected} of {seq_len} positions, but the part has {part.size(dim)}"
        )
    longest = max(map(len, positions))
    sources = torch.empty(seq_len, dtype=torch.int64)
    for rank, own in enumerate(positions):
        sources[own] = rank * longest + torch.arange(len(own))
    rows = (part.as_subclass(Tensor) if isinstance(part, SplitPadding) else part).movedim(dim, 0)
    rows = torch.cat([rows, rows.new_zeros(longest - len(rows), *rows.shape[1:])]).contiguous()
    gathered = DTensor.from_local(rows, mesh, [Shard(0)] * mesh.ndim).full_tensor().to(part.device)
    return gathered.movedim(0, dim).index_select(dim, sources.to(part.device))


def _find_documents(position_ids: Tensor, is_token: Tensor) -> Tensor:
    """A document starts where the positions jump, or after padding where they are 0."""
    jumps = position_ids.diff(dim=1) != 1
    starts = torch.where(is_token[:, :-1], jumps, position_ids[:, 1:] == 0) & is_token[:, 1:]
    return pad(starts.cumsum(1), (1, 0))


def split_batch(
    batch: Mapping[str, Any], mesh: DeviceMesh, layout: str = "contiguous"
) -> dict[str, Any]:
    """Returns this rank's keyword arguments for a causal language model, from the whole batch.

    Every tensor of the shape `[B, S, ...]` is split. What needs the whole sequence is derived
    first, unless it is given: `position_ids`, `documents`, and from `labels`, `shift_labels` and
    `num_items_in_batch`. The mean of the ranks' losses is then the loss of the whole batch.
    `mesh`, `layout` and `seq_len` are added for the attention.
    """
    whole = {name: value for name, value in batch.items() if value is not None}
    tokens = whole.get("input_ids", whole.get("inputs_embeds"))
    if tokens is None or tokens.dim() < 2:
        raise ValueError("the batch needs input_ids or inputs_embeds, of the shape [B, S, ...]")
    shape, length = tokens.shape[:2], tokens.size(1)
    is_token = whole.get("attention_mask", tokens.new_ones(shape)).bool()
    positions = whole.get("position_ids", torch.arange(length, device=tokens.device))
    if is_token.shape != shape or positions.dim() > 2:
        raise ValueError(f"attention_mask and position_ids must have the shape {tuple(shape)}")
    whole["attention_mask"], whole["position_ids"] = is_token, positions.expand(shape)
    documents = whole.get("documents", _find_documents(whole["position_ids"], is_token))
    whole["documents"] = documents.int().masked_fill(~is_token, -1)
    if "labels" in whole:
        shifted = pad(whole["labels"][:, 1:], (0, 1), value=_IGNORED_LABEL)
        count = (whole.setdefault("shift_labels", shifted) != _IGNORED_LABEL).sum()
        # Data parallelism averages the gradients.
        whole["num_items_in_batch"] = float(whole.get("num_items_in_batch", count)) / mesh.size()

    own = {
        name: split_sequence(value, mesh, layout)
        if isinstance(value, Tensor) and value.shape[:2] == shape
        else value
        for name, value in whole.items()
    }
    own["attention_mask"] = own["attention_mask"].as_subclass(SplitPadding)
    return own | {"mesh": mesh, "layout": layout, "seq_len": length}
