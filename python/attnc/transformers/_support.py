"""Which models attnc takes in one process."""

import functools
import sys
from typing import Any

from torch import nn

from ._models import NOT_SUPPORTED, SELECTS_KEYS, SPLIT

NAME = "attnc"
_HAS_OWN_LAYERS = "its layers do not use the attention interface of Transformers"


def refuse(model: str, reason: str) -> NotImplementedError:
    return NotImplementedError(f"attnc does not support {model}: {reason}")


@functools.cache
def _find_own_attention(model: type) -> str | None:
    """Returns why a class would not call the registered attention, judging by its modules.

    A module without attention layers has none to replace, and leaves them to its sub-models.
    """
    for base in model.__mro__:
        if base.__module__.startswith(("torch.", "builtins")) or base.__name__ == "PreTrainedModel":
            continue
        names: dict[str, Any] = vars(sys.modules.get(base.__module__, object))
        for name, value in names.items():
            if name.endswith("ATTENTION_CLASSES") and NAME not in value:
                return "it picks its attention layers from a list of its own"
        if "build_attention_mask_from_topk" in names:
            return SELECTS_KEYS
        has_layers = any(
            isinstance(value, type)
            and issubclass(value, nn.Module)
            and value.__module__ == base.__module__
            and "Attention" in name
            for name, value in names.items()
        )
        if has_layers and "ALL_ATTENTION_FUNCTIONS" not in names and is_modeling(base):
            return _HAS_OWN_LAYERS
    return None


def is_modeling(model: type) -> bool:
    """Whether a class is from a file that defines one model, and not from a user's script."""
    return model.__module__.rpartition(".")[2].startswith("modeling_")


def find_obstacle(model: type, config: Any) -> str | None:
    model_type = config.model_type
    reason = NOT_SUPPORTED.get(model_type) or _find_own_attention(model)
    # Around a language model of another type, such layers belong to a tower.
    if reason == _HAS_OWN_LAYERS and not config.get_text_config().model_type.startswith(model_type):
        return None
    # Only some configurations of these select keys, and their first call is refused.
    return None if reason == SELECTS_KEYS and model_type in SPLIT else reason
