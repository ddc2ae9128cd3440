"""Which models and calls may have their sequence split.

Attention is the only layer that attnc splits. Whatever else looks along the sequence would see one
rank's tokens, and mostly give a plausible loss. So a model is refused unless it has been checked.
Each decision follows from what all ranks share, so all refuse together.
"""

import ctypes
import functools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.auto import modeling_auto as auto

from ..torch._batches import reduce_over
from ._call import Call
from ._models import OWN_POSITIONS, POSITIONS_FROM_MASK, SPLIT, SPLIT_WITHOUT_LABELS
from ._rope import depends_on_length, use_whole_length

# An attribute of the models that `check_split` has passed, or is trying.
IS_ADMITTED = "attnc_is_admitted"
_IS_PREPARED = "attnc_is_prepared"
_ADVICE = (
    "attnc.transformers.check_split compares a split step with a whole one, and then admits it"
)

_CHECKED_TYPES = SPLIT | SPLIT_WITHOUT_LABELS
_CHECKED_CLASSES = {
    *auto.MODEL_MAPPING_NAMES.values(),
    *auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(),
    *auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values(),
    *auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.values(),
}


def _find_obstacle(model: Any) -> str | None:
    """Looks at the layers, of which one type of model may have any."""
    config = model.config.get_text_config()
    for kind in getattr(config, "layer_types", None) or ():
        if kind == "chunked_attention":
            return "it attends within chunks, which it counts itself"
        if "attention" not in kind or "linear" in kind:
            return (
                f"its {kind} layers are recurrent or convolutional, and would restart on each rank"
            )
    if getattr(config, "attn_temperature_tuning", False):
        return "it numbers its own positions, for the temperature of its attention"
    for name, module in model.named_modules():
        if isinstance(module, nn.Conv1d | nn.RNNBase):
            return f"its layer {name} is recurrent or convolutional, and would restart on each rank"
        if isinstance(module, GradientCheckpointingLayer) and any(
            map(depends_on_length, module.modules())
        ):
            return f"its layer {name} has a RoPE of its own that depends on the length"
    return None


@functools.cache
def _find_default_text(config: Any) -> Any:
    return config().get_text_config().model_type


def _has_checked_text(config: Any) -> bool:
    """Many multimodal models take any language model."""
    text = config.get_text_config().model_type
    return text in SPLIT or text == _find_default_text(config.__class__)


def _find_doubt(model: Any, has_labels: bool) -> str | None:
    """Looks the class up among those that have been checked."""
    kind = model.config.model_type
    # FSDP derives a class from the model's.
    own = next(each for each in type(model).__mro__ if not issubclass(each, FSDPModule))
    is_stock = own.__module__.startswith("transformers.models.")
    if is_stock and kind in OWN_POSITIONS:
        return "it numbers its own positions, which would restart on each rank"
    if not (is_stock and kind in _CHECKED_TYPES and _has_checked_text(model.config)):
        return f"nobody has checked that only its attention looks along the sequence; {_ADVICE}"
    is_masked = own.__name__ == auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.get(kind)
    is_known = is_masked or own.__name__ in _CHECKED_CLASSES
    if not is_known and model.base_model is not model:
        return "its head is not a language model's, and may pool over the sequence"
    if has_labels and (is_masked or kind not in SPLIT):
        return "it computes its own loss, from one rank's labels; pass it none"
    return None


def _counts_padding(given: dict[str, Any], mesh: DeviceMesh) -> bool:
    """Whether some position is larger than if only tokens had been counted."""
    is_token = given["documents"] >= 0
    last = given["position_ids"].masked_fill(~is_token, -1).amax(1)
    counts = reduce_over(mesh, is_token.sum(1))
    return bool((reduce_over(mesh, last, dist.ReduceOp.MAX) >= counts).any())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _prepare(address: int, has_labels: bool) -> str | None:
    """Returns why the model cannot be split. torch.compile can only pass it here by its id."""
    model: Any = ctypes.cast(address, ctypes.py_object).value
    if not getattr(model, _IS_PREPARED, False):
        if obstacle := _find_obstacle(model):
            return obstacle
        for module in filter(depends_on_length, model.modules()):
            use_whole_length(module)
        setattr(model, _IS_PREPARED, True)
    return None if getattr(model, IS_ADMITTED, False) else _find_doubt(model, has_labels)


def admit_split(model: Any, call: Call, given: dict[str, Any]) -> None:
    """Raises unless this call of the model is right on a split sequence."""
    if call.has_cross_attention:
        raise call.refuse_split("it has cross-attention")
    has_labels = given.get("labels") is not None
    if cause := _prepare(id(model), has_labels):
        raise call.refuse_split(cause)
    needed = "documents", "position_ids", "seq_len", *["shift_labels"] * has_labels
    if missing := [name for name in needed if given.get(name) is None]:
        raise call.refuse_split(f"it was not given the `{missing[0]}` of split_batch")
    tokens = given.get("input_ids")
    tokens = given.get("inputs_embeds") if tokens is None else tokens
    if tokens is None or tokens.shape[:2] != given["documents"].shape:
        raise call.refuse_split("tokens were added to each rank's part, as by prompt tuning")
    for name, value in given.items():
        if isinstance(value, Tensor) and value.dim() > 1 and value.shape[:2] != tokens.shape[:2]:
            raise call.refuse_split(f"its `{name}` belongs to the tokens of several ranks")
    if model.config.model_type in POSITIONS_FROM_MASK and _counts_padding(given, given["mesh"]):
        raise call.refuse_split(
            "it numbers its own positions, without the padding; pad on the right, or put "
            "`attention_mask.cumsum(1) - 1` into the batch as `position_ids`"
        )
    kept = given.get("logits_to_keep", 0)
    if isinstance(kept, Tensor) or kept:
        raise call.refuse_split("`logits_to_keep` would count each rank's own tokens")
    # That of split_batch is a number, and that of a Trainer a tensor.
    if isinstance(given.get("num_items_in_batch"), Tensor):
        raise call.refuse_split(
            "`num_items_in_batch` was replaced after split_batch, so the loss would have the wrong "
            "scale; put it into the whole batch, or for a Trainer use split_trainer"
        )
