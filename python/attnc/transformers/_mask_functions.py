"""Reads the mask functions of Transformers, which it composes from closures.

A closure does not say what it is, so the functions that make them are wrapped to label each with
its maker and arguments. Whatever has no label is never guessed at.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from transformers import masking_utils as masks

MaskFunction = Callable[..., Any]


@dataclass
class Reading:
    """The conditions that a function is made of, all of which hold."""

    causal: bool = False
    window: tuple[int, int] | None = None
    # The size of the chunks, and where each row's first one starts.
    chunks: tuple[int, Tensor] | None = None
    documents: list[Tensor] = field(default_factory=list)
    # If set, the others count these positions, which restart with each of `documents`.
    positions: Tensor | None = None

    def add(self, function: MaskFunction) -> bool:
        """Returns whether all of the function is understood."""
        if function is masks.causal_mask_function:
            self.causal = True
            return True
        label: tuple[str | None, Any] = getattr(function, "attnc_label", (None, ()))
        maker, given = label
        if maker == "and_masks":
            return all([self.add(each) for each in given])  # noqa: C419
        if maker == "sliding_window_overlay" and self.window is None and given[0] > 0:
            self.window = given[0] - 1, -1
        elif (
            maker == "sliding_window_bidirectional_overlay"
            and self.window is None
            and given[0] >= 0
        ):
            self.window = given[0], given[0]
        elif maker == "chunked_overlay" and self.chunks is None:
            self.chunks = given[0], given[1]
        elif maker == "packed_sequence_mask_function":
            self.documents.append(given[0])
        elif maker == "remap_positions_for_packed_sequence" and self.positions is None:
            self.positions = given[1]
            return self.add(given[0])
        else:
            return function is masks.bidirectional_mask_function
        return True


def read(function: MaskFunction) -> Reading | None:
    reading = Reading()
    # Within a document, positions differ as indices do.
    is_known = reading.add(function) and (reading.positions is None or len(reading.documents) > 0)
    return reading if is_known else None


def _labelling(name: str) -> Callable[..., MaskFunction]:
    make = getattr(masks, name)

    @functools.wraps(make)
    def make_and_label(*arguments: Any, **keywords: Any) -> Any:
        function = make(*arguments, **keywords)
        if not keywords:
            function.attnc_label = name, arguments
        return function

    return make_and_label


def label_mask_functions() -> None:
    for name in (
        "and_masks",
        "sliding_window_overlay",
        "sliding_window_bidirectional_overlay",
        "chunked_overlay",
        "packed_sequence_mask_function",
        # Only newer releases have it.
        "remap_positions_for_packed_sequence",
    ):
        if hasattr(masks, name):
            setattr(masks, name, _labelling(name))
