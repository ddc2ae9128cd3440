"""What the two ops do, on real and on fake tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._ahead import find_target, is_ahead
from ._inputs import GRADIENTS, Inputs, name_gradients
from ._native import launch
from ._peers import find_peers
from ._prepared import PreparedCall, prepare_call
from ._scale import hold_scale, is_default
from ._signature import lse_dtype


def _empty_in_order_of(model: Tensor, size: int) -> Tensor:
    """As in PyTorch, a result has its heads innermost if its model has, which saves a copy."""
    batch, heads, rows, _ = model.shape
    _, head_stride, row_stride, _ = model.stride()
    if heads > 1 and 0 < head_stride < row_stride:
        strides = rows * heads * size, size, heads * size, 1
        return model.new_empty_strided((batch, heads, rows, size), strides)
    return model.new_empty(batch, heads, rows, size)


def allocate_results(*given: Any) -> tuple[Tensor, Tensor]:
    inputs = Inputs(*given)
    q = inputs.query
    lse = q.new_empty(*[2] * inputs.maxima, *q.shape[:3], dtype=lse_dtype(q.dtype))
    return _empty_in_order_of(q, inputs.value.shape[3]), lse


def _allocate_gradient(name: str, inputs: Inputs) -> Tensor:
    if name not in GRADIENTS:
        x: Tensor = (inputs.captures or ())[int(name.removeprefix("dcapture"))]
    else:
        x = getattr(inputs, GRADIENTS[name])
    return _empty_in_order_of(x, x.shape[3]) if name in ("dq", "dk", "dv") else x.new_empty(x.shape)


def allocate_gradients(wanted: Sequence[bool], inputs: Inputs) -> dict[str, Tensor]:
    return {name: _allocate_gradient(name, inputs) for name in name_gradients(wanted)}


def _starts(whole: Tensor, part: Tensor) -> bool:
    """Whether `part` is `whole`, or its first columns."""
    return (
        (part.data_ptr(), part.stride(), part.dtype)
        == (whole.data_ptr(), whole.stride(), whole.dtype)
        and part.shape[:3] == whole.shape[:3]
        and part.size(-1) <= whole.size(-1)
    )


def prepare(
    results: dict[str, Tensor], saved: dict[str, Tensor], inputs: Inputs
) -> tuple[PreparedCall, dict[str, Tensor]]:
    """Returns what to launch, and on which tensors."""
    q, k, seed = inputs.query, inputs.key, inputs.seed
    mask, target = inputs.mask, find_target(q)
    is_gpu = not target.startswith("cpu")
    mask_name = "allow" if mask is not None and mask.dtype == torch.bool else "bias"
    tensors = inputs.name_tensors(saved, mask_name)
    if mask is not None and not inputs.sharding and "dbias" not in results:
        # With strides of 0, one program serves masks of all shapes. But a GPU only looks for -inf
        # in a bias if its type says that all heads share it.
        mask = mask.expand(*q.shape[:3], k.shape[2])
        is_shared = is_gpu and mask_name == "bias" and mask.stride(1) == 0
        tensors[mask_name] = mask[:, :1] if is_shared else mask
    has_table = inputs.pages is not None and inputs.pages.dim() == 2
    if inputs.pages is not None:
        if saved:
            raise NotImplementedError("attention through a block_table has no gradient")
        tensors["pages"] = inputs.pages if has_table else inputs.pages.unsqueeze(1)
        # The program then reads such a row only once.
        for name in ("v", "v_head_scales", "v_token_scales"):
            if name in tensors and _starts(tensors["k" + name[1:]], tensors[name]):
                del tensors[name]
    scale = None if is_default(inputs.scale, q) else inputs.scale
    # Ranks compare their programs, and so notice if their scales differ.
    if scale is not None and not inputs.sharding:
        tensors["scale"], scale = hold_scale(scale, q), None
    attributes = inputs.list_attributes(scale, may_vary=bool(saved) and is_gpu)
    prepared = prepare_call(
        tuple(tensors),
        tuple(results),
        tuple([(x.shape, x.dtype, x.device) for x in tensors.values()]),
        attributes,
        inputs.sharding,
        tuple(inputs.whole),
        inputs.value.size(3),
        inputs.regions,
        has_table,
        inputs.block_size[2] if inputs.block_size else 0,
        target,
    )
    if seed is not None and prepared.mesh is not None and not seed.is_meta:
        # Two ranks may compute the same pair, one in each pass, and their generators may differ.
        tensors["seed"] = find_peers(prepared.mesh).share_seed(seed)
    return prepared, tensors | results


def _run(results: dict[str, Tensor], saved: dict[str, Tensor], inputs: Inputs) -> None:
    prepared, tensors = prepare(results, saved, inputs)
    if not inputs.query.is_meta:
        launch(prepared, list(tensors.values()))


def forward(*given: Any) -> tuple[Tensor, Tensor]:
    inputs, (out, lse) = Inputs(*given), allocate_results(*given)
    rows = {"lse": lse[0], "maxima": lse[1]} if inputs.maxima else {"lse": lse}
    _run({"out": out, **rows}, {}, inputs)
    return out, lse


def backward(
    wanted: Sequence[bool],
    dout: Tensor,
    dlse: Tensor | None,
    out: Tensor,
    lse: Tensor,
    *given: Any,
) -> list[Tensor]:
    inputs = Inputs(*given)
    gradients = allocate_gradients(wanted, inputs)
    saved = {"out": out, "lse": lse, "dout": dout} | ({} if dlse is None else {"dlse": dlse})
    _run(gradients, saved, inputs)
    return list(gradients.values())


def trace_forward(*inputs: Any) -> tuple[Tensor, Tensor]:
    return (forward if is_ahead(inputs[0]) else allocate_results)(*inputs)


def trace_backward(wanted: Sequence[bool], *rest: Any) -> list[Tensor]:
    if is_ahead(rest[0]):
        return backward(wanted, *rest)
    return list(allocate_gradients(wanted, Inputs(*rest[4:])).values())
