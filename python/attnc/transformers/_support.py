"""Which models attnc takes in one process."""

import functools
import sys
from typing import Any, NamedTuple

from torch import nn

from ._models import LISTS_KEYS, NOT_SUPPORTED, SPLIT

NAME = "attnc"


def refuse(model: str, reason: str) -> NotImplementedError:
    return NotImplementedError(f"attnc does not support {model}: {reason}")


class _Survey(NamedTuple):
    """How a class attends, judging by the Python modules that define it and its bases."""

    has_own_list: bool
    selects_keys: bool
    # A module without attention layers has none to replace, and leaves them to its sub-models.
    has_own_layers: bool


def _has_attention_layers(module: str, names: dict[str, Any]) -> bool:
    return any(
        isinstance(value, type)
        and issubclass(value, nn.Module)
        and value.__module__ == module
        and "Attention" in name
        for name, value in names.items()
    )


@functools.cache
def _survey(model: type) -> _Survey:
    modules: dict[type, dict[str, Any]] = {
        base: vars(sys.modules.get(base.__module__, object))
        for base in model.__mro__
        if not base.__module__.startswith(("torch.", "builtins"))
        and base.__name__ != "PreTrainedModel"
    }
    return _Survey(
        has_own_list=any(
            name.endswith("ATTENTION_CLASSES") and NAME not in value
            for names in modules.values()
            for name, value in names.items()
        ),
        selects_keys=any("build_attention_mask_from_topk" in names for names in modules.values()),
        has_own_layers=any(
            is_modeling(base)
            and "ALL_ATTENTION_FUNCTIONS" not in names
            and _has_attention_layers(base.__module__, names)
            for base, names in modules.items()
        ),
    )


def is_modeling(model: type) -> bool:
    """Whether a class is from a file that defines one model, and not from a user's script."""
    return model.__module__.rpartition(".")[2].startswith("modeling_")


def find_obstacle(model: type, config: Any) -> str | None:
    model_type, survey = config.model_type, _survey(model)
    if model_type in NOT_SUPPORTED:
        return NOT_SUPPORTED[model_type]
    if survey.has_own_list:
        return "it picks its attention layers from a list of its own"
    # Of the checked types, only some configurations select keys, and their first call is refused.
    if survey.selects_keys:
        is_known = model_type in SPLIT or model_type in LISTS_KEYS
        return (
            None
            if is_known
            else "it selects its keys in a form that attnc has not been checked with"
        )
    # Around a language model of another type, such layers belong to a tower.
    if survey.has_own_layers and config.get_text_config().model_type.startswith(model_type):
        return "its layers do not use the attention interface of Transformers"
    return None
