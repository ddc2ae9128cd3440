"""Admits a model to split sequences, if a split step equals a whole one."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule
from transformers import PreTrainedModel

from ..torch._batches import reduce_over, split_batch, split_sequence
from ._split import IS_ADMITTED

# Of a difference's norm, relative to that of the whole step's result.
_TOLERANCES = {torch.float64: 1e-4, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def _step(model: Any, batch: Mapping[str, Any]) -> tuple[Tensor, Tensor | None, list[Tensor]]:
    """Returns the output for each token, the loss and the gradients."""
    outputs = model(**batch)
    tokens = outputs["logits" if "logits" in outputs else "last_hidden_state"].detach()
    loss, weights = outputs.get("loss"), [each for each in model.parameters() if each.requires_grad]
    if loss is None or not weights:
        return tokens, loss, []
    return tokens, loss.detach(), list(torch.autograd.grad(loss, weights, materialize_grads=True))


def _compare(actual: list[Tensor], expected: list[Tensor]) -> Tensor:
    """Returns the squared norms of the difference and of what is expected."""
    pairs = zip(actual, expected, strict=True)
    squares = [
        torch.stack([(a - b).float().square().sum(), b.float().square().sum()]) for a, b in pairs
    ]
    return torch.stack([each.double().cpu() for each in squares]).sum(0)


def _measure(
    model: Any, batch: Mapping[str, Any], mesh: DeviceMesh, layout: str
) -> dict[str, float]:
    own = split_batch(batch, mesh, layout)
    tokens, loss, gradients = _step(model, own)
    whole_tokens, whole_loss, whole_gradients = _step(model, batch)
    if whole_tokens.dim() < 3 or whole_tokens.size(1) != own["seq_len"]:
        raise NotImplementedError(
            f"attnc cannot split the sequence of {type(model).__name__}: its head pools over it"
        )
    is_token = own["attention_mask"].to(tokens.device)
    expected = split_sequence(whole_tokens, mesh, own["layout"])
    squares = {"outputs": reduce_over(mesh, _compare([tokens[is_token]], [expected[is_token]]))}
    if loss is not None and whole_loss is not None:
        squares["loss"] = _compare([reduce_over(mesh, loss) / mesh.size()], [whole_loss.detach()])
    if gradients:
        for each in gradients:
            each.data = reduce_over(mesh, each) / mesh.size()
        squares["gradients"] = _compare(gradients, whole_gradients)
    errors = torch.stack([(error / size).sqrt() for error, size in squares.values()])
    errors = reduce_over(mesh, errors.nan_to_num(torch.inf), dist.ReduceOp.MAX)
    return dict(zip(squares, errors.tolist(), strict=True))


def check_split(
    model: Any, batch: Mapping[str, Any], mesh: DeviceMesh, layout: str = "zigzag"
) -> dict[str, float]:
    """Compares one step on a split sequence with one on the whole, and then admits the model.

    All ranks of `mesh` call it with the same weights and batch, before DDP or FSDP wrap the model.
    The batch must fit on one rank, and should be like those of the training: with labels, padding
    and documents. Float32 shows smaller faults than a 16-bit type. No weight or gradient changes.

    Returns the relative errors of the outputs, the loss and the gradients, and raises
    NotImplementedError if one is beyond rounding.
    """
    parts = [each for each in model.modules() if isinstance(each, PreTrainedModel)]
    if not parts or any(isinstance(each, FSDPModule) for each in model.modules()):
        raise ValueError("check_split needs a model of Transformers that is not sharded yet")
    if "labels" not in batch and "input_ids" in batch and parts[0].can_generate():
        batch = {**batch, "labels": batch["input_ids"]}
    modes = {module: module.training for module in model.modules()}
    is_right = False
    try:
        for part in parts:
            setattr(part, IS_ADMITTED, True)
        with torch.enable_grad():
            errors = _measure(model.eval(), batch, mesh, layout)
        is_right = max(errors.values()) <= _TOLERANCES[parts[0].dtype]
    finally:
        for part in parts:
            setattr(part, IS_ADMITTED, is_right)
        for module, mode in modes.items():
            module.training = mode
    if not is_right:
        found = ", ".join(f"{name} by {error:.1e}" for name, error in errors.items())
        raise NotImplementedError(
            f"attnc cannot split the sequence of {type(parts[0]).__name__}: a split step differs "
            f"from a whole one ({found}), so something besides attention looks along the sequence"
        )
    return errors
