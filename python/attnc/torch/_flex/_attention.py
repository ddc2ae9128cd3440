"""The drop-in replacement for PyTorch's flex_attention."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.nn.attention.flex_attention import AuxOutput, AuxRequest, BlockMask

from .._attend import Settings, attend
from .._batches import split_sequence
from .._distributed import Lengths, Parallel, pair
from .._layouts import BatchLayout, find_offsets
from .._operands import Operands
from .._sharding import SEQUENCE, Strategy
from ._regions import NodeError, make_plan
from ._trace import Recording, Trace

Function = Callable[..., Any]


def _mark_listed(block_mask: BlockMask, keys: int) -> Tensor:
    """Returns for each block whether either of its row's lists has it."""
    blocks = (keys + block_mask.BLOCK_SIZE[1] - 1) // block_mask.BLOCK_SIZE[1]
    lists = [(block_mask.kv_num_blocks, block_mask.kv_indices)]
    if block_mask.full_kv_num_blocks is not None and block_mask.full_kv_indices is not None:
        lists.append((block_mask.full_kv_num_blocks, block_mask.full_kv_indices))
    # One more column takes the entries that do not count.
    listed = block_mask.kv_indices.new_zeros((*lists[0][0].shape, blocks + 1), dtype=torch.bool)
    for counts, indices in lists:
        is_entry = torch.arange(indices.size(-1), device=indices.device) < counts.unsqueeze(-1)
        listed = listed.scatter(-1, torch.where(is_entry, indices, blocks).long(), True)
    return listed


def _follow_block_mask(trace: Trace, block_mask: BlockMask) -> Any:
    """Lists that were not made from the mask's function restrict it further."""
    queries, keys = trace.extents[2:]
    allowed = block_mask.mask_mod(*trace.list_arguments()[1:])
    rows, columns = block_mask.BLOCK_SIZE
    if rows == columns == 2**30:
        return allowed
    if tuple(block_mask.seq_lengths) != (queries, keys):
        raise ValueError(
            f"block_mask is for the lengths {block_mask.seq_lengths}, not for {(queries, keys)}"
        )
    listed = _mark_listed(block_mask, keys)
    while listed.dim() < 4:
        listed = listed.unsqueeze(0)
    _, b, h, i, j = trace.list_arguments()
    indices = 0 if listed.size(0) == 1 else b, 0 if listed.size(1) == 1 else h
    return trace.read(listed, (*indices, i // rows, j // columns), is_inside=True) & allowed


def _record(
    trace: Trace, score_mod: Function | None, block_mask: BlockMask | None, mask_mod: Any
) -> tuple[int, int]:
    """Returns the nodes of the new score, and of whether the pair is allowed."""
    with Recording():
        score = trace.stand_in(0) if score_mod is None else score_mod(*trace.list_arguments())
        allowed = True if block_mask is None else _follow_block_mask(trace, block_mask)
        if mask_mod is not None:
            own = mask_mod(*trace.list_arguments()[1:])
            allowed = own if block_mask is None else allowed & own
    for name, result in ("score_mod", score), ("mask_mod", allowed):
        if not isinstance(result, Tensor | bool | int | float):
            raise TypeError(f"{name} must return a scalar, but returns a {type(result).__name__}")
    return trace.take(score), trace.take(allowed)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _try_plan(*arguments: Any) -> tuple[Any, ...]:
    """Returns the fields of a `Plan` as plain tuples, or the two arguments of a `NodeError`."""
    try:
        *fields, mask, documents = make_plan(*arguments)
    except NodeError as error:
        return error.args
    return *fields, mask and tuple(mask), documents and tuple(map(tuple, documents))


def _spread(trace: Trace, lookup: tuple[int, Sequence[int]], dims: Sequence[int]) -> Tensor:
    """Returns what a `Lookup` reads, with a dimension for each of the positions `dims`."""
    capture, positions = lookup
    tensor = _make_whole(trace.captures[capture])
    for place, dim in enumerate(dims):
        tensor = (
            tensor.narrow(place, 0, trace.extents[dim])
            if dim in positions
            else tensor.unsqueeze(place)
        )
    return tensor


def _make_whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _number_documents(trace: Trace, lookups: Sequence[Any]) -> list[Tensor]:
    """Any id is one like the others here, but the op would take a negative one for padding."""
    sides = [_spread(trace, lookups[side], (0, 2 + side)).long() for side in range(2)]
    known = torch.cat([ids.flatten() for ids in sides]).sort().values
    return [
        torch.searchsorted(known, ids.contiguous(), out_int32=True).expand(trace.extents[0], -1)
        for ids in sides
    ]


def _find_boundaries(trace: Trace, lookups: Sequence[Any]) -> Tensor | None:
    """Returns the offsets of documents, which the host needs to save traffic."""
    if torch.compiler.is_compiling() or trace.extents[2] != trace.extents[3]:
        return None
    query_ids, key_ids = _number_documents(trace, lookups)
    return find_offsets(query_ids)[0] if torch.equal(query_ids, key_ids) else None


def _prepare_capture(tensor: Tensor, device: torch.device, is_scoring: bool) -> Tensor:
    tensor = _make_whole(tensor if is_scoring else tensor.detach())
    # As in PyTorch, a scalar may be on any device.
    tensor = tensor.to(device) if tensor.dim() == 0 else tensor
    return tensor.view(torch.int8) if tensor.dtype == torch.uint8 else tensor


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Function | None = None,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: dict[str, Any] | None = None,
    *,
    return_aux: AuxRequest | None = None,
    mask_mod: Function | None = None,
    strategy: Strategy = "auto",
    mesh: DeviceMesh | None = None,
    layout: str | None = None,
    seq_len: Lengths | None = None,
) -> Any:
    """Takes the arguments of PyTorch's function, as tensors or DTensors. It needs no torch.compile.

    The functions get positions in the whole sequence, and close over whole tensors.

    Args:
        kernel_options: hints for PyTorch's own kernels. They change no result, and have no effect.
        mask_mod: says which pairs are allowed, as a `block_mask` of it would.
        strategy: this and the next three are those of `scaled_dot_product_attention`.
    """
    if not query.dim() == key.dim() == value.dim() == 4:
        raise ValueError("query, key and value must have the dimensions [B, H, S, D]")
    if return_aux is not None and return_lse:
        raise ValueError("return_lse and return_aux exclude each other")
    lengths = (query.size(2), key.size(2)) if seq_len is None else pair(seq_len)
    extents = query.size(0), query.size(1), *lengths
    is_whole = mesh is None and layout is None and seq_len is None
    is_alone = is_whole and not isinstance(query, DTensor)

    trace = Trace(query, extents)
    results = _record(trace, score_mod, block_mask, mask_mod)
    plan = _try_plan(tuple(trace.nodes), *results, is_alone)
    if len(plan) == 2:
        # This time it raises, from the user's line.
        _record(Trace(query, extents, *plan), score_mod, block_mask, mask_mod)
        raise RuntimeError(plan[1])
    regions, kept, numbers, scoring, dense, documents = plan
    captures = [_prepare_capture(trace.captures[n], query.device, n in scoring) for n in kept]
    captures += [torch.full((), n, dtype=dtype, device=query.device) for n, dtype in numbers]

    mask = None if dense is None else _spread(trace, dense, range(4))
    if mask is not None and mask.dtype not in (torch.bool, query.dtype):
        mask = mask.float() if query.dtype != torch.float64 else mask.double()
    if mask is not None and mesh is not None and not isinstance(query, DTensor):
        mask = split_sequence(mask, mesh, layout or "contiguous", dim=SEQUENCE)
    query_ids = key_ids = offsets = None
    if documents is not None and is_alone:
        query_ids, key_ids = _number_documents(trace, documents)
    elif documents is not None and not isinstance(layout, BatchLayout):
        offsets = _find_boundaries(trace, documents)

    operands = Operands(query, key, value, mask, None, query_ids, key_ids)
    maxima = return_aux is not None and return_aux.max_scores
    settings = Settings(
        False, scale, False, None, None, None, 0.0, False, None, regions, captures, maxima
    )
    parallel = Parallel(strategy, mesh, layout, seq_len, offsets=offsets)
    out, lse, *tops = attend(
        operands, enable_gqa, settings, None if is_alone and strategy == "auto" else parallel
    )
    if return_aux is not None:
        return out, AuxOutput(lse if return_aux.lse else None, *tops)
    return (out, lse) if return_lse else out
