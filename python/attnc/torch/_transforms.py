"""What PyTorch's tools need to know of the ops: torch.func's transforms, and their FLOPs."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from ._define import LIBRARY
from ._inputs import GRADIENTS, Inputs, flatten, unflatten
from ._ops import AttentionFunction, BackwardFunction, attention, attention_backward

_internals: Any = torch._C
# The backward op's arguments before `Inputs`.
_SAVED = "wanted", "dout", "dlse", "out", "lse"
# The tensors whose first dimension is the batch.
_BY_ENTRY = (
    *_SAVED[1:],
    "query",
    "key",
    "value",
    "mask",
    "query_ids",
    "key_ids",
    "key_lengths",
    "key_blocks",
)


class _Forward(torch.autograd.Function):
    """torch.func cannot see a derivative that is applied inside the dispatcher."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return attention(*unflatten(inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        AttentionFunction.save(ctx, inputs, output)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        return AttentionFunction.differentiate(ctx, ctx.needs_input_grad, incoming, _Backward.apply)


class _Backward(BackwardFunction):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return tuple(attention_backward(*inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        pass


def _is_differentiated(x: Any) -> bool:
    functorch = _internals._functorch
    while isinstance(x, Tensor) and functorch.is_batchedtensor(x):
        x = functorch.get_unwrapped(x)
    return isinstance(x, Tensor) and functorch.is_gradtrackingtensor(x)


def call_attention(*inputs: Any) -> Any:
    is_transformed = _internals._are_functorch_transforms_active()
    if (
        is_transformed
        and not torch.compiler.is_compiling()
        and any(map(_is_differentiated, flatten(inputs)))
    ):
        return _Forward.apply(*flatten(inputs))  # type: ignore[no-untyped-call]
    return attention(*inputs)


def _has_only_entries(given: dict[str, Any], dims: dict[str, Any]) -> bool:
    """Whether the calls may become the batch entries of one."""
    wanted = compress(GRADIENTS.values(), given.get("wanted", ()))
    ties = "regions", "sharding", "seed", "pages", "query_offsets", "k_scales"
    return (
        all(isinstance(given.get(name), str | None) and not given.get(name) for name in ties)
        and not given.get("maxima")
        and dims.get("sinks") is None
        and set(wanted) <= set(_BY_ENTRY) - {"mask"}
    )


def _select(x: Any, dim: Any, index: int) -> Any:
    if isinstance(x, list | tuple) and isinstance(dim, list | tuple):
        return [_select(*each, index) for each in zip(x, dim, strict=True)]
    return x if dim is None else x.select(dim, index)


def _vmap(
    op: Callable[..., Any], names: Sequence[str], info: Any, in_dims: Any, *arguments: Any
) -> Any:
    count = info.batch_size
    given, dims = (dict(zip(names, each, strict=False)) for each in (arguments, in_dims))
    if given.get("seed") is not None and info.randomness == "error":
        raise RuntimeError("dropout under vmap needs randomness='same' or 'different'")
    if not _has_only_entries(given, dims):
        calls = [op(*_select(arguments, in_dims, index)) for index in range(count)]
        results = [torch.stack(each) for each in zip(*calls, strict=True)]
        return results, [0] * len(results)
    stacked = {
        name: x.unsqueeze(0) if dims[name] is None else x.movedim(dims[name], 0)
        for name, x in given.items()
        if name in _BY_ENTRY and x is not None
    }
    sizes = count, stacked["query"].size(1)
    folded = {name: x.expand(*sizes, *x.shape[2:]).flatten(0, 1) for name, x in stacked.items()}
    results = [x.unflatten(0, sizes) for x in op(*(given | folded).values())]
    return results, [0] * len(results)


torch.library.register_vmap(attention, partial(_vmap, attention, Inputs._fields))
torch.library.register_vmap(
    attention_backward, partial(_vmap, attention_backward, (*_SAVED, *Inputs._fields))
)


def _one_by_one(wanted: Sequence[bool], *rest: Any) -> list[Tensor]:
    """The older vmap of `torch.autograd` loops over an op only if that gives no list."""
    return [
        torch.ops.attnc.attention_gradient([each == place for each in range(len(wanted))], *rest)
        for place in compress(range(len(wanted)), wanted)
    ]


LIBRARY.define(str(attention_backward._schema).replace("_backward", "_gradient").removesuffix("[]"))
LIBRARY.impl(
    "attention_gradient", lambda *x: attention_backward(*x)[0], "CompositeExplicitAutograd"
)
LIBRARY.impl("attention_backward", _one_by_one, "Batched")


def _count_flops(inputs: Inputs, with_keys: int, with_values: int) -> int:
    """As for PyTorch's own attention, masked pairs count too, but only those that are listed."""
    batch, heads, queries, size = inputs.query.shape
    keys = inputs.whole[4] if inputs.whole else inputs.key.size(2)
    if inputs.pages is not None and inputs.pages.dim() == 2:
        keys *= inputs.pages.size(1)
    if inputs.key_blocks is not None:
        keys = min(keys, inputs.key_blocks.size(3) * inputs.block_size[1])
    pairs = batch * queries * keys
    offsets = inputs.query_offsets, inputs.key_offsets
    if type(offsets[0]) is Tensor and type(offsets[1]) is Tensor and not offsets[0].is_meta:
        pairs = int((offsets[0].diff().long() * offsets[1].diff()).sum())
    return 2 * heads * pairs * (with_keys * size + with_values * inputs.value.size(3))


register_flop_formula(torch.ops.attnc.attention, get_raw=True)(
    lambda *inputs, out_val: _count_flops(Inputs(*inputs), 1, 1)
)
register_flop_formula(torch.ops.attnc.attention_backward, get_raw=True)(
    lambda *inputs, out_val: _count_flops(Inputs(*inputs[len(_SAVED) :]), 3, 2)
)
