"""The loss that balances a mixture of experts, over a split sequence.

It is the product of two means over all tokens: how often each expert is chosen, and its mean
probability. The mean of the ranks' products is something else, so the ranks first add up both.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from ..torch._batches import reduce_over

_FUNCTION = "load_balancing_loss_func"
# TRL uses this model's function for all others.
_MIXTRAL = "transformers.models.mixtral.modeling_mixtral"


class _SplitLogits(tuple[Tensor, ...]):
    """The routers' logits for a rank's own tokens, one tensor for each layer."""

    mesh: DeviceMesh


def _balance(logits: _SplitLogits, experts: int, top_k: int, is_token: Tensor | None) -> Tensor:
    device = logits[0].device
    counts, weights, tokens = torch.zeros(experts, device=device), torch.zeros(()), torch.zeros(())
    for layer in logits:
        probabilities = layer.to(device).softmax(-1).flatten(0, -2)
        rows = torch.ones(len(probabilities)) if is_token is None else is_token.flatten()
        rows = rows.to(device, torch.float32)
        chosen = probabilities.topk(top_k).indices.flatten()
        counts = counts.scatter_add(0, chosen, rows.repeat_interleave(top_k))
        weights = weights + (probabilities.float() * rows[:, None]).sum(0)
        tokens = tokens + rows.sum()
    sums = reduce_over(logits.mesh, torch.cat([counts, weights, tokens[None]]))
    all_counts, all_weights, all_tokens = torch.split(sums, [experts, experts, 1])
    # Every rank has the whole value. The mean of their gradients is the whole gradient.
    all_weights = all_weights + logits.mesh.size() * (weights - weights.detach())
    loss: Tensor = experts * (all_counts * all_weights / all_tokens**2).sum()
    return loss


def _over_all_ranks(alone: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(alone)
    def balance(gate_logits: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(gate_logits, _SplitLogits):
            return alone(gate_logits, *arguments, **keywords)
        given = dict(zip(("num_experts", "top_k", "attention_mask"), arguments, strict=False))
        given |= keywords
        experts, top_k = given["num_experts"], given.get("top_k", 2)
        return _balance(gate_logits, experts, top_k, given.get("attention_mask"))

    balance.is_over_all_ranks = True  # type: ignore[attr-defined]
    return balance


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _mark(logits: tuple[Tensor, ...], model: type, mesh: DeviceMesh) -> _SplitLogits:
    for name in {_MIXTRAL, *(base.__module__ for base in model.__mro__)}:
        module = importlib.import_module(name) if name == _MIXTRAL else sys.modules.get(name)
        function = getattr(module, _FUNCTION, None)
        if function is not None and not hasattr(function, "is_over_all_ranks"):
            setattr(module, _FUNCTION, _over_all_ranks(function))
    marked = _SplitLogits(logits)
    marked.mesh = mesh
    return marked


def mark_router_logits(outputs: Any, model: Any, mesh: DeviceMesh) -> None:
    """Makes the balance loss of a backbone's outputs that of the whole sequence."""
    logits = getattr(outputs, "router_logits", None)
    if logits and "last_hidden_state" in outputs:
        outputs.router_logits = _mark(logits, type(model), mesh)
