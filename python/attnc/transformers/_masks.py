"""Turns the masks of Transformers into conditions that the kernels can skip tiles by.

Transformers composes a mask from closures. Those that are known here become conditions, and a mask
with any other becomes the dense tensor that PyTorch's attention gets. So none is ever dropped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils as masks

from ..torch._batches import SplitPadding

MaskFunction = Callable[..., Any]

_ALL_OF = masks.and_masks().__code__
_WINDOW = masks.sliding_window_overlay(1).__code__
_TWO_SIDED_WINDOW = masks.sliding_window_bidirectional_overlay(1).__code__
_DOCUMENTS = masks.packed_sequence_mask_function(torch.empty(0)).__code__


@dataclass
class Conditions:
    """What a model passes on to its attention layers as the mask."""

    lengths: tuple[int, int]
    # Whether the lengths are those of a rank's part of the sequence.
    is_split: bool = False
    causal: bool = False
    window: tuple[int, int] | None = None
    bottom_right: bool = False
    documents: tuple[Tensor, Tensor] | None = None

    # Generation prepares masks ahead, and models leave one of four dimensions alone.
    ndim = 4

    def add(self, function: MaskFunction) -> bool:
        """Returns whether the function is one that conditions can express."""
        code = getattr(function, "__code__", None)
        if function is masks.causal_mask_function:
            self.causal = True
        elif code is _ALL_OF:
            return all(map(self.add, _captured(function)))
        elif code is _WINDOW and self.window is None and _captured(function) > 0:
            self.window = _captured(function) - 1, -1
        elif code is _TWO_SIDED_WINDOW and self.window is None and _captured(function) >= 0:
            self.window = _captured(function), _captured(function)
        elif code is _DOCUMENTS and self.documents is None:
            ids = _captured(function).int()
            self.documents = ids, ids
        else:
            return function is masks.bidirectional_mask_function
        return True

    def hide_keys(self, is_token: Tensor) -> None:
        """As in PyTorch's attention, a query that is padding still sees the other keys."""
        query_ids, key_ids = self.documents or (
            is_token.new_zeros((len(is_token), length), dtype=torch.int32)
            for length in self.lengths
        )
        self.documents = query_ids, key_ids.masked_fill(~is_token, -1)


def _captured(closure: Any) -> Any:
    (cell,) = closure.__closure__
    return cell.cell_contents


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masks.causal_mask_function,
    attention_mask: Any = None,
    **options: Any,
) -> Conditions | Tensor | None:
    if isinstance(attention_mask, Conditions):
        return attention_mask
    conditions = Conditions((q_length, kv_length), isinstance(attention_mask, SplitPadding))
    is_known = conditions.add(mask_function)
    # A static cache keeps its length in a tensor.
    shift = None if isinstance(q_offset, Tensor) else q_offset - kv_offset
    conditions.bottom_right = shift == kv_length - q_length

    if conditions.is_split:
        if not is_known or shift != 0 or q_length != kv_length:
            raise NotImplementedError(
                "on a split sequence, attnc supports causal and full attention with windows, "
                "padding and documents, without cached keys; this model's mask is another"
            )
        return conditions

    # A model that computes with its mask forbids leaving it out. So do packed documents.
    may_skip = options.get("allow_is_causal_skip", True) or options.get(
        "allow_is_bidirectional_skip"
    )
    is_aligned = conditions.bottom_right or shift == 0
    if not (is_known and is_aligned and (may_skip or conditions.documents is not None)):
        sizes: Any = batch_size, q_length, kv_length, q_offset, kv_offset
        options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
        dense: Tensor | None = masks.sdpa_mask(
            *sizes, mask_function=mask_function, attention_mask=attention_mask, **options
        )
        return dense
    if (padding := masks.prepare_padding_mask(attention_mask, kv_length, kv_offset)) is not None:
        is_token = padding[:, kv_offset : kv_offset + kv_length].bool()
        if torch.compiler.is_compiling() or not is_token.all():
            conditions.hide_keys(is_token)
    return conditions
