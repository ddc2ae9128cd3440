"""Sees each model as it is built or given its attention. Transformers has no hook for that."""

import functools
import weakref
from typing import Any

from transformers import PreTrainedModel

from ._forward import watch_forward
from ._support import NAME, find_obstacle, refuse

# By their ids, the configurations of sub-models that do not read the text, such as a vision tower.
_towers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _note_towers(config: Any) -> None:
    is_tower = id(config) in _towers
    for name in config.sub_configs:
        part = getattr(config, name, None)
        if part is not None and (is_tower or part is not config.get_text_config()):
            _towers[id(part)] = part


def watch_loading() -> None:
    choose = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(choose)
    def choose_or_refuse(model: Any, requested_attention: Any, *rest: Any, **options: Any) -> Any:
        # A model with another attention is watched too, so that it refuses a split batch.
        for part in model.modules():
            if isinstance(part, PreTrainedModel):
                watch_forward(type(part))
        if requested_attention == NAME:
            _note_towers(model.config)
            if reason := find_obstacle(type(model), model.config):
                if id(model.config) not in _towers:
                    raise refuse(type(model).__name__, reason)
                # A tower keeps its default, and the language model still gets attnc.
                requested_attention = None
        return choose(model, requested_attention, *rest, **options)

    PreTrainedModel.get_correct_attn_implementation = choose_or_refuse  # type: ignore[method-assign, assignment]
