"""The ops `attnc::attention` and `attnc::attention_backward`, on [B, H, S, D] tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _kernels
from ._define import define
from ._inputs import GRADIENTS, Inputs, spell_inputs
from ._peers import find_peers
from ._sharding import decode, find_sharding

# Marks an exception whose call has been counted as skipped.
IS_COUNTED = "attnc_is_counted"
_IS_SAVED = object()
_CAPTURES = Inputs._fields.index("captures")
_SAVED = "bool[] wanted, Tensor dout, Tensor? dlse, Tensor out, Tensor lse"


class AttentionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *inputs: Any) -> Any:
        results = run(*inputs)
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
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        captures = inputs[_CAPTURES] if len(inputs) > _CAPTURES else None
        ctx.save_for_backward(*results, *tensors, *(captures or ()))
        ctx.inputs = [_IS_SAVED if isinstance(x, Tensor) else x for x in inputs]

    @staticmethod
    def differentiate(
        ctx: Any, needs: Sequence[bool], incoming: Sequence[Tensor | None], op: Callable[..., Any]
    ) -> tuple[Tensor | None, ...]:
        dout, dlse = incoming
        out, lse, *tensors = ctx.saved_tensors
        inputs = [tensors.pop(0) if x is _IS_SAVED else x for x in ctx.inputs]
        if tensors:
            inputs[_CAPTURES] = tensors
        # Trailing defaults are left out.
        needs_grad = dict(zip(Inputs._fields, needs, strict=False))
        wanted = [needs_grad.get(name, False) for name in GRADIENTS.values()]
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
    _kernels.allocate_results,
    AttentionFunction,
)
attention_backward = define(
    "attention_backward",
    f"({_SAVED}, {spell_inputs()}) -> Tensor[]",
    _counting_failures(_kernels.backward),
    _kernels.allocate_gradients,
    BackwardFunction,
)
