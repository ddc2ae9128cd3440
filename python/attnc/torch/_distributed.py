"""From DTensors or local shards to the op's arguments, and back."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from ._layouts import BALANCED, BatchLayout, refuse_bare_balance
from ._operands import Operands
from ._sharding import SEQUENCE, Dims, Strategy, check_strategy, encode

Lengths = int | tuple[int, int]


class Parallel(NamedTuple):
    """What the caller says about the ranks."""

    strategy: Strategy = "auto"
    # These three describe plain shards of a sequence.
    mesh: DeviceMesh | None = None
    layout: str | None = None
    seq_len: Lengths | None = None
    # How the work on DTensors is split, if not as the queries are stored.
    working: Dims | None = None
    working_layout: str = "contiguous"
    # See `Inputs`.
    offsets: Tensor | None = None
    layout_offsets: Tensor | None = None


def pair(value: Any) -> tuple[Any, Any]:
    """Returns what applies to the queries and to the keys."""
    for_queries, for_keys = value if isinstance(value, tuple | list) else (value, value)
    return for_queries, for_keys


def follow_layout(operands: Operands, parallel: Parallel) -> tuple[Operands, Parallel]:
    """Takes a layout of split_batch apart. With the batch's ids, its offsets mask too."""
    layout = parallel.layout
    if not isinstance(layout, BatchLayout):
        refuse_bare_balance(layout)
        return operands, parallel
    q, ids = operands.q, operands.query_ids
    has_ids = layout.has_ids(ids) and ids is operands.key_ids
    is_like_batch = q.dim() == 4 and q.size(0) == operands.k.size(0) == layout.ids.size(0)
    is_like_batch = is_like_batch and pair(parallel.seq_len) == (layout.length, layout.length)
    separates = layout.separates or (has_ids and is_like_batch)
    if separates and has_ids and not layout.needs_ids:
        operands = Operands(*operands[:5], None, None, *operands[7:])
    offsets = layout.offsets if separates else None
    layout_offsets = layout.offsets if not separates and layout.name == BALANCED else None
    return operands, Parallel(
        parallel.strategy,
        parallel.mesh,
        layout.name,
        parallel.seq_len,
        offsets=offsets,
        layout_offsets=layout_offsets,
    )


def localize(operands: Operands, block_size: list[int], parallel: Parallel) -> "Local":
    check_strategy(parallel.strategy)
    has_shards = any(each is not None for each in (parallel.layout, parallel.seq_len))
    if isinstance(operands.q, DTensor):
        if has_shards or parallel.mesh not in (None, operands.q.device_mesh):
            raise ValueError("mesh, layout and seq_len describe plain tensors, not DTensors")
        return _from_dtensors(operands, block_size, parallel)
    if any(isinstance(x, DTensor) for x in operands):
        raise RuntimeError("query must be a DTensor if another tensor is")
    if parallel.mesh is not None:
        return _from_shards(operands, block_size, parallel.mesh, parallel)
    if has_shards:
        raise ValueError("layout and seq_len describe the shards of a sequence, and need a mesh")
    return Local(operands, "", [], block_size)


class Local(NamedTuple):
    """The op's tensors, and its arguments of these names."""

    operands: Operands
    sharding: str
    whole: list[int]
    block_size: list[int]


def _names(operands: Operands) -> list[str]:
    is_allow = operands.mask is not None and operands.mask.dtype == torch.bool
    return ["q", "k", "v", "allow" if is_allow else "bias", *Operands._fields[4:]]


def share_gradient(x: Tensor, mesh: DeviceMesh) -> Tensor:
    """The op sums the gradient over the ranks, which whoever owns the parameter will do again."""
    if not x.requires_grad:
        return x
    return x.detach() + torch.where(x.isfinite(), x - x.detach(), 0) / mesh.size()


def _from_shards(
    operands: Operands, block_size: list[int], mesh: DeviceMesh, parallel: Parallel
) -> Local:
    """Every axis of the mesh splits the sequence."""
    if parallel.seq_len is None:
        raise ValueError("the shards of a sequence need seq_len, the length of the whole")
    lengths, layout = pair(parallel.seq_len), parallel.layout or "contiguous"
    q, k, _, mask, sinks = operands[:5]
    whole = [q.size(0), q.size(1), k.size(1), *lengths]
    if mask is not None:
        # A rank with one row could not tell whether the others broadcast theirs.
        mask = mask.expand(-1, -1, q.size(2), -1)
        whole += [mask.size(0), mask.size(1), lengths[0], mask.size(3)]
    if sinks is not None:
        sinks = share_gradient(sinks, mesh)
    lists, lists_dim = operands.key_blocks, None
    if lists is not None and lists.size(2) != -(-lengths[0] // block_size[0]):
        # They are for the rank's own rows, whose blocks need not be those of the whole.
        if lists.size(2) != -(-q.size(2) // block_size[0]):
            raise RuntimeError(
                f"key_blocks has {lists.size(2)} lists of {block_size[0]} queries, which suits "
                f"neither all {lengths[0]} queries nor this rank's {q.size(2)}"
            )
        if block_size[0] > 1:
            lists = lists.repeat_interleave(block_size[0], 2)[:, :, : q.size(2)]
        block_size, lists_dim = [1, *block_size[1:]], SEQUENCE
    dims = [SEQUENCE] * 4 + [None, 1, 1, None, lists_dim]
    stored = {name: [dim] * mesh.ndim for name, dim in zip(_names(operands), dims, strict=True)}
    sharding = encode(mesh, stored, layout, None, layout, parallel.strategy)
    return Local(
        Operands(*operands[:3], mask, sinks, *operands[5:8], lists), sharding, whole, block_size
    )


def _dim_of(placement: Placement, x: Tensor) -> int | None:
    return placement.dim % x.dim() if type(placement) is Shard else None


def _supported_dims(x: DTensor, has_head_size: bool) -> list[int | None]:
    """Returns the splits to keep. Along the other axes, the tensor must be made whole."""
    dims = [_dim_of(placement, x) for placement in x.placements]
    # A placement such as _StridedShard changes the meaning of the others of its dimension.
    exotic = [getattr(p, "dim", None) for p in x.placements if type(p) is not Shard]
    kept: list[int | None] = []
    for axis, dim in enumerate(dims):
        if dim is None or dim in exotic or (has_head_size and dim == 3):
            kept.append(None)
            continue
        # DTensor splits each part again, and we divide once. Only even splits agree.
        parts = math.prod([x.device_mesh.size(a) for a, each in enumerate(dims) if each == dim])
        kept.append(dim if dim not in dims[:axis] or x.size(dim) % parts == 0 else None)
    return kept


def _placements(dims: Dims) -> list[Placement]:
    return [Replicate() if dim is None else Shard(dim) for dim in dims]


def gather_inner_batches(operands: Operands) -> Operands:
    """DTensor folds several batch dimensions into one only if the first alone is split, evenly."""
    batch_dims = max(x.dim() for x in operands[:3]) - 3
    if batch_dims < 2:
        return operands

    def gather(x: Any, other_dims: int) -> Any:
        if not isinstance(x, DTensor):
            return x
        dims, own = [_dim_of(each, x) for each in x.placements], x.dim() - other_dims
        parts = math.prod([x.device_mesh.size(axis) for axis, dim in enumerate(dims) if dim == 0])
        first = 1 if own == batch_dims and x.size(0) % parts == 0 else 0
        kept = [None if dim is not None and first <= dim < own else dim for dim in dims]
        if _placements(kept) == list(x.placements):
            return x
        # After an uneven split, the gathered part has gaps that DTensor's `reshape` cannot see.
        gathered = x.redistribute(placements=_placements(kept))
        return gathered.clone(memory_format=torch.contiguous_format)

    return Operands(*map(gather, operands, (3, 3, 3, 3, 1, 1, 1, 0, 3)))


def _from_dtensors(operands: Operands, block_size: list[int], parallel: Parallel) -> Local:
    """A plain tensor beside DTensors is whole, and the same on all ranks."""
    q, k, _, mask = operands[:4]
    if not (isinstance(q, DTensor) and isinstance(k, DTensor) and isinstance(operands.v, DTensor)):
        raise RuntimeError("query, key and value must all be DTensors if one is")
    stored = {}
    parts: list[Any] = []
    for name, x in zip(_names(operands), operands, strict=True):
        if isinstance(x, DTensor):
            if x.device_mesh != q.device_mesh:
                raise RuntimeError("all DTensors must be on the same mesh")
            stored[name] = dims = _supported_dims(x, name in ("q", "k", "v", "key_blocks"))
            if _placements(dims) != list(x.placements):
                x = x.redistribute(placements=_placements(dims))
            x = x.to_local()
        parts.append(x)
    whole = [q.size(0), q.size(1), k.size(1), q.size(2), k.size(2)]
    whole += [] if mask is None else mask.shape
    working = parallel.working, parallel.working_layout
    sharding = encode(q.device_mesh, stored, "contiguous", *working, parallel.strategy)
    return Local(Operands(*parts), sharding, whole, block_size)


def like_queries(result: Tensor, q: DTensor) -> DTensor:
    """Wraps this rank's part of `out` or `lse`."""
    shape = torch.Size((*q.shape[:3], *result.shape[3:]))
    # The whole tensor's dimensions must be in the order in which the part's are stored.
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    if result.dim() == 4 and result.stride(1) < result.stride(2):
        strides[1:3] = shape[3], shape[1] * shape[3]
    placements = _placements(_supported_dims(q, True))
    whole = DTensor.from_local(
        result, q.device_mesh, placements, shape=shape, stride=tuple(strides)
    )
    return _split_like(whole, q)


def split_inner_batches(result: Any, q: DTensor) -> DTensor:
    # The product closes the gaps in a gathered gradient, as the copy does for the operands.
    return _split_like(result * 1, q)


def _split_like(result: DTensor, q: DTensor) -> DTensor:
    dims = [_dim_of(placement, q) for placement in q.placements]
    wanted = _placements([dim if dim != q.dim() - 1 else None for dim in dims])
    return result if wanted == list(result.placements) else result.redistribute(placements=wanted)
