"""The ops `attnc::attention` and `attnc::attention_backward`, on [B, H, S, D] tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _kernels
from ._define import define
from ._inputs import GRADIENTS, Inputs, flatten, spell_inputs, unflatten
from ._peers import find_peers
from ._sharding import decode, find_sharding

# Marks an exception whose call has been counted as skipped.
IS_COUNTED = "attnc_is_counted"
_IS_SAVED = object()
_SAVED = "bool[] wanted, Tensor dout, Tensor? dlse, Tensor out, Tensor lse"


class AttentionFunction(torch.autograd.Function):
    """Takes the op's inputs flattened."""

    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *inputs: Any) -> Any:
        results = run(*unflatten(inputs))
        AttentionFunction.save(ctx, inputs, results)
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        needs = ctx.needs_input_grad[1:]
        return None, *AttentionFunction.differentiate(ctx, needs, incoming, attention_backward)

    @staticmethod
    def save(ctx: Any, inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
        ctx.set_materialize_grads(False)
        # Autograd must hold the tensors itself, for its hooks and its checks of versions.
        ctx.save_for_backward(*results, *(x for x in inputs if isinstance(x, Tensor)))
        ctx.inputs = [_IS_SAVED if isinstance(x, Tensor) else x for x in inputs]

    @staticmethod
    def differentiate(
        ctx: Any, needs: Sequence[bool], incoming: Sequence[Tensor | None], op: Callable[..., Any]
    ) -> tuple[Tensor | None, ...]:
        dout, dlse = incoming
        out, lse, *tensors = ctx.saved_tensors
        inputs = unflatten([tensors.pop(0) if x is _IS_SAVED else x for x in ctx.inputs])
        if lse.dim() == out.dim():
            lse, dlse = lse[0], None if dlse is None else dlse[0]
        # Trailing defaults are left out.
        needs_grad = dict(zip(Inputs._fields, needs, strict=False))
        wanted = [needs_grad.get(name, False) for name in GRADIENTS.values()]
        wanted += needs[len(Inputs._fields) :]
        dout = torch.zeros_like(out) if dout is None else dout
        gradients = iter(op(wanted, dout, dlse, out, lse, *inputs))
        return tuple([next(gradients) if is_needed else None for is_needed in needs])


class BackwardFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *inputs: Any) -> Any:
        return tuple(run(*inputs))

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        raise NotImplementedError("attnc's attention has no second derivative")


def _counting_failures(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except BaseException as error:
            if sharding := find_sharding(arguments):
                find_peers(decode(sharding).mesh).skip_call()
                vars(error)[IS_COUNTED] = True
            raise

    return run


attention = define(
    "attention",
    f"({spell_inputs()}) -> (Tensor, Tensor)",
    _counting_failures(_kernels.forward),
    _kernels.trace_forward,
    lambda run, *inputs: AttentionFunction.apply(run, *flatten(inputs)),  # type: ignore[no-untyped-call]
)
attention_backward = define(
    "attention_backward",
    f"({_SAVED}, {spell_inputs()}) -> Tensor[]",
    _counting_failures(_kernels.backward),
    _kernels.trace_backward,
    BackwardFunction.apply,
)
