"""Wraps the `forward` of models, since only that sees all of a batch.

Hooks would not do: PEFT calls `forward` directly.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from ..torch._batches import SplitPadding
from ..torch._context_parallel import is_in_context_parallel
from ..torch._documents import STATED_BOUNDARIES
from ..torch._layouts import BatchLayout
from ._balance import mark_router_logits
from ._call import Call, Split, current
from ._conditions import Conditions
from ._split import admit_split
from ._support import NAME, refuse

_SPLIT_KEYWORDS = "mesh", "layout", "seq_len", "strategy"
_BOUNDARY_KEYWORDS = (*STATED_BOUNDARIES, "max_length_q", "max_length_k")


def watch_forward(model: Any) -> None:
    forward = model.forward
    # A decorator that copies attributes would also copy a flag.
    if getattr(forward, "attnc_wrapper", None) is forward:
        return
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
    declared = frozenset(each.name for each in parameters)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)

    @functools.wraps(forward)
    def watched(self: Any, *arguments: Any, **keywords: Any) -> Any:
        is_outermost = current.call is None
        if self.config._attn_implementation != NAME:
            if is_outermost and isinstance(keywords.get("attention_mask"), SplitPadding):
                _refuse_other_attention(self)
            return forward(self, *arguments, **keywords)
        run = functools.partial(_enter, forward, self, declared, takes_any)
        if not is_outermost:
            return run(arguments, keywords)
        given = dict(zip(names, arguments, strict=False)) | keywords
        call = _read_call(self, given, declared)
        for name in (*_SPLIT_KEYWORDS, *_BOUNDARY_KEYWORDS):
            if name not in declared:
                keywords.pop(name, None)
        current.call = call
        try:
            if "attention_mask" in keywords:
                keywords["attention_mask"] = _complete(keywords["attention_mask"], call)
            outputs = run(arguments, keywords)
        finally:
            current.call = None
        _check_outcome(call, has_mask=given.get("attention_mask") is not None)
        return outputs

    watched.attnc_wrapper = watched  # type: ignore[attr-defined]
    model.forward = watched


def _refuse_other_attention(model: Any) -> None:
    raise ValueError(
        f"{type(model).__name__} was given a split batch, but its attention is "
        f"{model.config._attn_implementation!r}; load it with attn_implementation={NAME!r}"
    )


def _read_layout(given: dict[str, Any]) -> str | None:
    """Lets attention rely on the layout's offsets, if the documents are still the batch's."""
    layout: str | None = given.get("layout")
    ids = given.get("documents")
    if not isinstance(layout, BatchLayout) or not isinstance(ids, torch.Tensor):
        return layout
    if layout.has_ids(ids):
        return layout.separating
    # They may only have been moved to another device.
    is_copy = not torch.compiler.is_compiling() and layout.has_ids(layout.ids)
    return layout.separating if is_copy and ids.to(layout.ids).equal(layout.ids) else layout


def _read_call(model: Any, given: dict[str, Any], declared: frozenset[str]) -> Call:
    name, config = type(model).__name__, model.config
    if is_in_context_parallel():
        raise refuse(
            f"{name} inside context_parallel()",
            "that splits the sequence without its documents and labels; use split_batch",
        )
    has_cross_attention = (
        bool(getattr(config, "is_encoder_decoder", False))
        or given.get("encoder_hidden_states") is not None
    )
    # A tower that is the outermost model with attnc has been handed the keywords of the text.
    reads_tokens = "input_ids" in declared or "inputs_embeds" in declared
    boundaries = {
        key: given[key]
        for key in ((*_BOUNDARY_KEYWORDS, "position_ids") if reads_tokens else ())
        if given.get(key) is not None
    }
    split = None
    if given.get("mesh") is not None and "mesh" not in declared:
        layout, seq_len = _read_layout(given), given.get("seq_len", 0)
        split = Split(given["mesh"], layout, seq_len, given.get("strategy", "auto"))
    elif isinstance(given.get("attention_mask"), SplitPadding):
        raise ValueError(
            "a split sequence needs both the `attention_mask` and the `mesh` of split_batch, but "
            f"only one reached {name}: pass all of its result"
        )
    call = Call(name, (config, config.get_text_config()), boundaries, split, has_cross_attention)
    if split is not None:
        admit_split(model, call, given)
    if has_cross_attention and any(key in boundaries for key in STATED_BOUNDARIES):
        raise refuse(f"packed documents in {name}", "they do not say what its cross-attention sees")
    return call


def _complete(mask: Any, call: Call) -> Any:
    """Generation makes masks before the call, and so without its documents."""
    if isinstance(mask, dict):
        return {kind: _complete(each, call) for kind, each in mask.items()}
    if isinstance(mask, SplitPadding):
        # This is the same as a plain tensor, in a way that torch.compile can trace.
        return call.boundaries["documents"] >= 0
    return mask.during(call) if isinstance(mask, Conditions) else mask


def _enter(
    forward: Callable[..., Any],
    model: Any,
    declared: frozenset[str],
    takes_any: bool,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    call = current.call
    assert call is not None
    if model.config is call.configs[1]:
        # The language model's other layers may read them too. No tower gets them.
        for name in _BOUNDARY_KEYWORDS:
            if name in call.boundaries and (takes_any or name in declared):
                keywords.setdefault(name, call.boundaries[name])
    outputs = forward(model, *arguments, **keywords)
    if call.split is not None:
        mark_router_logits(outputs, model, call.split.mesh)
    return outputs


def _check_outcome(call: Call, has_mask: bool) -> None:
    # A user's own mask overrules the positions.
    positions = None if has_mask else call.boundaries.get("position_ids")
    if positions is not None and positions.dim() != 2:
        positions = None
    subject = f"packed documents in {call.model}"
    reason = "they never reached an attention layer; some models need an attention_mask for that"
    if torch.compiler.is_compiling():
        if positions is not None and not call.has_made_mask:
            complaint = f"attnc does not support {subject}: {reason}"
            torch._assert_async((positions[:, 1:] != 0).all(), complaint)
        return
    if call.split is not None and not call.has_attended:
        raise call.refuse_split("its mask never reached an attention layer")
    if not call.has_used_boundaries and (
        any(key in call.boundaries for key in STATED_BOUNDARIES)
        or (positions is not None and bool((positions[:, 1:] == 0).any()))
    ):
        raise refuse(subject, reason)
