"""What the two ops do, on real and on fake tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._ir import lse_dtype
from ._launch import launch
from ._peers import find_peers
from ._plan import Plan, make_plan

GRADIENTS = "dq", "dk", "dv", "dbias", "dsinks"


def _empty_in_order_of(model: Tensor, size: int) -> Tensor:
    """As in PyTorch, a result has its heads innermost if its model has, which saves a copy."""
    batch, heads, rows, _ = model.shape
    _, head_stride, row_stride, _ = model.stride()
    if heads > 1 and 0 < head_stride < row_stride:
        strides = rows * heads * size, size, heads * size, 1
        return model.new_empty_strided((batch, heads, rows, size), strides)
    return model.new_empty(batch, heads, rows, size)


def allocate_results(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    batch, heads, rows, _size = q.shape
    lse = q.new_empty(batch, heads, rows, dtype=lse_dtype(q.dtype))
    return _empty_in_order_of(q, v.shape[3]), lse


def allocate_gradients(
    wanted: Sequence[bool],
    dout: Tensor,
    dlse: Tensor | None,
    out: Tensor,
    lse: Tensor,
    *inputs: Any,
) -> list[Tensor]:
    return [
        _empty_in_order_of(x, x.shape[3]) if index < 3 else x.new_empty(x.shape)
        for index, (x, is_wanted) in enumerate(zip(differentiable(inputs), wanted, strict=True))
        if is_wanted
    ]


def differentiable(inputs: Sequence[Any]) -> list[Any]:
    """Picks what belongs to `GRADIENTS`. The dispatcher leaves out trailing defaults."""
    return [inputs[index] if index < len(inputs) else None for index in DIFFERENTIABLE]


DIFFERENTIABLE = 0, 1, 2, 5, 6


def prepare(
    results: dict[str, Tensor],
    saved: dict[str, Tensor],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    scale: float | None = None,
    mask: Tensor | None = None,
    sinks: Tensor | None = None,
    query_ids: Tensor | None = None,
    key_ids: Tensor | None = None,
    seed: Tensor | None = None,
    bottom_right: bool = False,
    window: Sequence[int] = (),
    dilation: Sequence[int] = (),
    softcap: float | None = None,
    dropout: float = 0.0,
    sharding: str = "",
    whole: Sequence[int] = (),
    key_lengths: Tensor | None = None,
) -> tuple[Plan, list[Tensor]]:
    """Returns what to launch, and on which tensors."""
    tensors = {"q": q, "k": k, "v": v, **saved}
    if mask is not None:
        if not sharding and "dbias" not in results:
            # With strides of 0, one program serves masks of all shapes.
            mask = mask.expand(*q.shape[:3], k.shape[2])
        tensors["allow" if mask.dtype == torch.bool else "bias"] = mask
    if sinks is not None:
        tensors["sinks"] = sinks
    if (query_ids is None) != (key_ids is None):
        raise ValueError("query_ids and key_ids must both be given if one is")
    if query_ids is not None and key_ids is not None:
        tensors["query_ids"], tensors["key_ids"] = query_ids, key_ids
    if key_lengths is not None:
        tensors["key_lengths"] = key_lengths
    if seed is not None:
        tensors["seed"] = seed
    deterministic = bool(saved) and q.is_cuda and torch.are_deterministic_algorithms_enabled()
    masks = bottom_right, tuple(window), tuple(dilation)
    plan = make_plan(
        tuple(tensors),
        tuple(results),
        tuple([(x.shape, x.dtype, x.device) for x in tensors.values()]),
        (causal, scale, *masks, softcap, dropout, deterministic),
        sharding,
        tuple(whole),
    )
    if seed is not None and plan.mesh is not None:
        # Two ranks may compute the same pair, one in each pass, and their generators may differ.
        tensors["seed"] = find_peers(plan.mesh).share_seed(seed)
    return plan, [*tensors.values(), *results.values()]


def forward(*inputs: Any) -> tuple[Tensor, Tensor]:
    out, lse = allocate_results(*inputs)
    launch(*prepare({"out": out, "lse": lse}, {}, *inputs))
    return out, lse


def backward(
    wanted: Sequence[bool],
    dout: Tensor,
    dlse: Tensor | None,
    out: Tensor,
    lse: Tensor,
    *inputs: Any,
) -> list[Tensor]:
    gradients = allocate_gradients(wanted, dout, dlse, out, lse, *inputs)
    names = [name for name, is_wanted in zip(GRADIENTS, wanted, strict=True) if is_wanted]
    saved = {"out": out, "lse": lse, "dout": dout} | ({} if dlse is None else {"dlse": dlse})
    launch(*prepare(dict(zip(names, gradients, strict=True)), saved, *inputs))
    return gradients
