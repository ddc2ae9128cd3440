"""Rotary embeddings whose frequencies depend on the length, over a split sequence.

LongRoPE and dynamic RoPE take the length from the largest position that they are given. So each
rank gives them the whole sequence's as one more position, and drops its embedding again.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..torch._batches import reduce_over
from ._call import current

_FIXED_TYPES = "default", "linear", "llama3", "proportional", "yarn"


def depends_on_length(module: nn.Module) -> bool:
    kinds = getattr(module, "rope_type", "default")
    kinds = kinds.values() if isinstance(kinds, dict) else [kinds]
    return any(kind not in _FIXED_TYPES for kind in kinds)


def _add_last_position(_: nn.Module, arguments: Any, keywords: Any) -> Any:
    if current.call is None or (split := current.call.split) is None:
        return None

    def extend(positions: Tensor) -> Tensor:
        last = reduce_over(split.mesh, positions.max(), dist.ReduceOp.MAX)
        return torch.cat([positions, last.expand(*positions.shape[:-1], 1)], -1)

    if "position_ids" in keywords:
        return arguments, keywords | {"position_ids": extend(keywords["position_ids"])}
    return (arguments[0], extend(arguments[1]), *arguments[2:]), keywords


def _drop_last_position(_: nn.Module, __: Any, outputs: Any) -> Any:
    if current.call is None or current.call.split is None:
        return None
    if isinstance(outputs, Tensor):
        return outputs[..., :-1, :]
    return tuple(each[..., :-1, :] for each in outputs)


def use_whole_length(module: nn.Module) -> None:
    if _add_last_position not in module._forward_pre_hooks.values():
        module.register_forward_pre_hook(_add_last_position, with_kwargs=True)
        module.register_forward_hook(_drop_last_position)
