"""Splits a batch along its sequence, and restores it."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard
from torch.nn.functional import pad
from torch.utils.data import get_worker_info

from .._library import Part
from ._documents import STATED_BOUNDARIES, find_documents
from ._layouts import (
    BALANCED,
    BatchLayout,
    attach_ids,
    describe_batch,
    find_offsets,
    refuse_bare_balance,
)
from ._operands import narrow_ids
from ._peers import rank_in
from ._prepared import compile_main
from ._sharding import spell_layout, spell_mesh, spell_sharding

IGNORED_LABEL = -100
# The offsets of documents have 32 bits.
_MOST_TOKENS = 2**31 - 1


class SplitPadding(Tensor):
    """A shard of `attention_mask`. Its type tells a model that its tokens are only a part."""

    # What is computed from it is a plain tensor.
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]


def _find_part(mesh: DeviceMesh, layout: str, length: int, rank: int) -> Part:
    """The compiler defines the layouts, so it is asked."""
    refuse_bare_balance(layout)
    offsets = layout.offsets.tolist() if isinstance(layout, BatchLayout) else []
    sharding = spell_sharding([0] * mesh.ndim, 1, layout, sequence_dim=0)
    arguments = (
        f"%x: tensor<?xi8> {{attn.sharding = #attn.sharding{sharding}}}, "
        "%offsets: tensor<?xi32> {attn.documents}"
    )
    entry = compile_main(
        f"{spell_mesh(mesh.shape)}\nfunc.func @main({arguments}) {{ return }}", "cpu", "a layout"
    )
    return entry.part(0, (length, len(offsets), *offsets), rank)


def _positions(mesh: DeviceMesh, layout: str, length: int, rank: int) -> Tensor:
    return torch.from_numpy(_find_part(mesh, layout, length, rank).positions[0].to_array())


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
    rows = part.movedim(dim, 0)
    rows = torch.cat([rows, rows.new_zeros(longest - len(rows), *rows.shape[1:])]).contiguous()
    gathered = DTensor.from_local(rows, mesh, [Shard(0)] * mesh.ndim).full_tensor().to(part.device)
    return gathered.movedim(0, dim).index_select(dim, sources.to(part.device))


def reduce_over(mesh: DeviceMesh, tensor: Tensor, op: Any = dist.ReduceOp.SUM) -> Tensor:
    """Returns a reduction over all ranks of the mesh, which has no gradient."""
    result = tensor.detach().to(mesh.device_type, copy=True)
    for group in mesh.get_all_groups():
        dist.all_reduce(result, op, group)
    return result.to(tensor.device)


def _summarize(tensors: Mapping[str, Tensor]) -> Tensor:
    """Returns a digest of the shapes and the integers, and a weighted mean of the floats."""
    digest, mean = 0, 0.0
    for name, tensor in sorted(tensors.items()):
        digest = zlib.crc32(f"{name} {tuple(tensor.shape)}".encode(), digest)
        if not tensor.is_floating_point():
            digest = zlib.crc32(tensor.long().cpu().contiguous().numpy().data, digest)
        elif tensor.numel():
            means = tensor.detach().float().reshape(*tensor.shape[:2], -1).abs().mean(2).flatten()
            weights = torch.arange(len(means), device=means.device).cos().abs()
            mean += float((means * weights).sum() / weights.sum())
    return torch.tensor([digest, mean], dtype=torch.float64)


def _require_one_batch(tensors: Mapping[str, Tensor], mesh: DeviceMesh) -> None:
    if get_worker_info() is not None:
        raise RuntimeError(
            "split_batch compares the ranks' batches, which a DataLoader's worker cannot; call it "
            "in the training loop, or use attnc.transformers.split_trainer"
        )
    own = _summarize(tensors)
    most, negated = reduce_over(mesh, torch.stack([own, -own]), dist.ReduceOp.MAX)
    # Each rank may have computed embeddings itself, with roundings of its own.
    if most[0] != -negated[0] or most[1] + negated[1] > 1e-5 * most[1]:
        raise ValueError(
            "the ranks that split a sequence were given different batches; a sampler must give "
            "one batch to all ranks of `mesh`, as that of attnc.transformers.split_trainer does"
        )


def count_labels(batch: Mapping[str, Any]) -> Tensor:
    """Returns how many tokens of a whole batch have a next one to predict."""
    labels: Tensor = batch["shift_labels"] if "shift_labels" in batch else batch["labels"][:, 1:]
    return (labels != IGNORED_LABEL).sum()


def _choose_layout(name: str, offsets: Tensor, shape: torch.Size, ranks: int) -> str:
    entries, length = shape
    if len(offsets) > entries + 1:
        return describe_batch(name, offsets, length)
    # With one document in each row, a ring has nothing to leave out, and needs less memory.
    if name != BALANCED:
        return name
    return describe_batch(name, offsets, length) if length % (2 * ranks) else "zigzag"


def split_batch(
    batch: Mapping[str, Any], mesh: DeviceMesh, layout: str = "contiguous"
) -> dict[str, Any]:
    """Returns this rank's keyword arguments for a causal language model, from the whole batch.

    All ranks of `mesh` call it with the same batch, and get an error if they do not. Every tensor
    of the shape `[B, S, ...]` is split. What needs the whole sequence is derived first, unless it
    is given: `position_ids`, `documents`, and from `labels`, `shift_labels` and
    `num_items_in_batch`. The mean of the ranks' losses is then the loss of the whole batch.
    `mesh`, `layout` and `seq_len` are added for the attention. That `layout` also holds where the
    documents begin, which decides what "balanced" gives each rank and which rows travel.
    """
    spell_layout(layout)
    whole = {name: value for name, value in batch.items() if value is not None}
    _require_one_batch(
        {k: v for k, v in whole.items() if isinstance(v, Tensor) and v.dim() > 1}, mesh
    )
    tokens = whole.get("input_ids", whole.get("inputs_embeds"))
    if tokens is None or tokens.dim() < 2:
        raise ValueError("the batch needs input_ids or inputs_embeds, of the shape [B, S, ...]")
    shape, length = tokens.shape[:2], tokens.size(1)
    if not 0 < shape.numel() <= _MOST_TOKENS:
        raise ValueError(
            f"the batch has {shape.numel()} tokens; the limits are 1 and {_MOST_TOKENS}"
        )
    is_token = whole.get("attention_mask", tokens.new_ones(shape)).bool()
    positions = whole.get("position_ids", torch.arange(length, device=tokens.device))
    if is_token.shape != shape or positions.dim() > 2 or positions.size(-1) != length:
        raise ValueError(f"attention_mask and position_ids must have the shape {tuple(shape)}")
    whole["attention_mask"], whole["position_ids"] = is_token, positions.expand(shape)

    found = find_documents(whole, is_token, length)
    if found is None or not torch.equal(*found):
        raise ValueError("on a split sequence, queries and keys must have the same documents")
    for name in (*STATED_BOUNDARIES, "max_length_q", "max_length_k"):
        whole.pop(name, None)
    # Padding is negative, but still tells which document its queries see.
    documents = narrow_ids(found[0])
    whole["documents"] = torch.where(is_token | (documents < 0), documents, ~documents)
    offsets, is_exact = find_offsets(documents)
    layout = _choose_layout(str(layout), offsets, shape, mesh.size())
    for rank in range(mesh.size()):
        if _find_part(mesh, layout, length, rank).shape == (0,):
            raise ValueError(
                f"a {layout} split of {length} tokens leaves rank {rank} of {mesh.size()} without "
                "any, and a model cannot run on none; pad the batch"
            )
    if "labels" in whole or "shift_labels" in whole:
        count = float(whole.get("num_items_in_batch", count_labels(whole)))
        # Data parallelism averages the gradients.
        whole["num_items_in_batch"] = count / mesh.size()
        if "shift_labels" not in whole:
            whole["shift_labels"] = pad(whole["labels"][:, 1:], (0, 1), value=IGNORED_LABEL)

    own_positions = _positions(mesh, layout, length, rank_in(mesh)).to(tokens.device)
    own = {
        name: value.index_select(1, own_positions.to(value.device))
        if isinstance(value, Tensor) and value.shape[:2] == shape
        else value
        for name, value in whole.items()
    }
    own["attention_mask"] = own["attention_mask"].as_subclass(SplitPadding)
    if isinstance(layout, BatchLayout):
        # PyTorch counts no write to an inference tensor, and attention must notice an edited id.
        with torch.inference_mode(False):
            own["documents"] = own["documents"].clone()
        attach_ids(layout, own["documents"], needs_ids=not (is_exact and is_token.all()))
    return own | {"mesh": mesh, "layout": layout, "seq_len": length}
