"""The ops `attnc::attention` and `attnc::attention_backward`, on [B, H, S, D] tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _kernels
from ._define import define
from ._peers import find_peers
from ._sharding import decode, find_sharding

# The common arguments come first, since each costs time and trailing defaults do not. On a mesh,
# `whole` holds the global B, H, G, Sq and Sk, and then the global shape of the mask.
_INPUTS = (
    "Tensor query, Tensor key, Tensor value, bool causal=False, float? scale=None, "
    "Tensor? mask=None, Tensor? sinks=None, Tensor? query_ids=None, Tensor? key_ids=None, "
    "Tensor? seed=None, bool bottom_right=False, int[] window=[], int[] dilation=[], "
    'float? softcap=None, float dropout=0., str sharding="", SymInt[] whole=[], '
    "Tensor? key_lengths=None"
)
# Marks an exception whose call has been counted as skipped.
IS_COUNTED = "attnc_is_counted"
_SAVED = "bool[] wanted, Tensor dout, Tensor? dlse, Tensor out, Tensor lse"


class AttentionFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., Any], *inputs: Any) -> Any:
        results = run(*inputs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*results, *inputs[:3], *inputs[5:10], *inputs[17:])
        ctx.constants = inputs[3:5], inputs[10:17]
        return results

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor | None) -> Any:
        (dout, dlse), (out, lse, *tensors) = incoming, ctx.saved_tensors
        inputs = *tensors[:3], *ctx.constants[0], *tensors[3:8], *ctx.constants[1], *tensors[8:]
        wanted = list(map(bool, _kernels.differentiable(ctx.needs_input_grad[1:])))
        dout = torch.zeros_like(out) if dout is None else dout
        gradients = iter(attention_backward(wanted, dout, dlse, out, lse, *inputs))
        return tuple([next(gradients) if is_needed else None for is_needed in ctx.needs_input_grad])


class _AttentionBackward(torch.autograd.Function):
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
    f"({_INPUTS}) -> (Tensor, Tensor)",
    _counting_failures(_kernels.forward),
    _kernels.allocate_results,
    AttentionFunction,
)
attention_backward = define(
    "attention_backward",
    f"({_SAVED}, {_INPUTS}) -> Tensor[]",
    _counting_failures(_kernels.backward),
    _kernels.allocate_gradients,
    _AttentionBackward,
)
