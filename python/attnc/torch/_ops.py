"""The ops `attnc::attention` and `attnc::attention_backward`, on [B, H, S, D] tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _kernels

# The common arguments come first, since each costs time and trailing defaults do not. On a mesh,
# `whole` holds the global B, H, G, Sq and Sk, and then the global shape of the mask.
_INPUTS = (
    "Tensor query, Tensor key, Tensor value, bool causal=False, float? scale=None, "
    "Tensor? mask=None, Tensor? sinks=None, Tensor? query_ids=None, Tensor? key_ids=None, "
    "Tensor? seed=None, bool bottom_right=False, int[] window=[], int[] dilation=[], "
    'float? softcap=None, float dropout=0., str sharding="", SymInt[] whole=[]'
)
_SAVED = "bool[] wanted, Tensor dout, Tensor? dlse, Tensor out, Tensor lse"
_TAGS = torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides

_library = torch.library.Library("attnc", "DEF")  # type: ignore[no-untyped-call]


def _define(name: str, schema: str, kernel: Any, fake: Any) -> Any:
    torch.library.define(f"attnc::{name}", schema, lib=_library, tags=_TAGS)
    torch.library.impl(f"attnc::{name}", ("cpu", "cuda"), kernel, lib=_library)
    torch.library.register_fake(f"attnc::{name}", fake, lib=_library)
    return getattr(torch.ops.attnc, name).default


attention = _define(
    "attention", f"({_INPUTS}) -> (Tensor, Tensor)", _kernels.forward, _kernels.allocate_results
)
attention_backward = _define(
    "attention_backward",
    f"({_SAVED}, {_INPUTS}) -> Tensor[]",
    _kernels.backward,
    _kernels.allocate_gradients,
)


def _save(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output, *inputs[:3], *inputs[5:10])
    ctx.constants = inputs[3:5], inputs[10:]


def _differentiate(ctx: Any, dout: Tensor | None, dlse: Tensor | None) -> tuple[Tensor | None, ...]:
    out, lse, *tensors = ctx.saved_tensors
    inputs = *tensors[:3], *ctx.constants[0], *tensors[3:], *ctx.constants[1]
    wanted = list(map(bool, _kernels.differentiable(ctx.needs_input_grad)))
    dout = torch.zeros_like(out) if dout is None else dout
    gradients = iter(attention_backward(wanted, dout, dlse, out, lse, *inputs))
    return tuple(next(gradients) if is_needed else None for is_needed in ctx.needs_input_grad)


def _refuse_second_derivative(*_: Any) -> None:
    raise NotImplementedError("attnc's attention has no second derivative")


torch.library.register_autograd(attention, _differentiate, setup_context=_save, lib=_library)
torch.library.register_autograd(attention_backward, _refuse_second_derivative, lib=_library)
