"""A mask as conditions by which the kernels skip tiles."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import masking_utils as masks
from transformers.utils.import_utils import is_tracing

from ..torch._documents import Ids, find_documents, intersect
from ..torch._layouts import BatchLayout
from ..torch._operands import narrow_ids
from ._call import Call, Split
from ._lazy import LazyTensor
from ._mask_functions import Reading, read


class Request(NamedTuple):
    """What Transformers asks a mask function for, under its names."""

    batch_size: int
    q_length: int
    kv_length: int
    # A static cache keeps its length in a tensor.
    q_offset: int | Tensor
    kv_offset: int
    mask_function: Any
    attention_mask: Tensor | None
    use_vmap: bool
    dtype: torch.dtype
    device: torch.device

    def find_tokens(self) -> Tensor:
        """Returns which keys are not padding."""
        keys, first = self.kv_length, self.kv_offset
        padding = masks.prepare_padding_mask(self.attention_mask, keys, first)
        if padding is None:
            return torch.ones(self.batch_size, keys, dtype=torch.bool, device=self.device)
        return padding[:, first : first + keys].bool().expand(self.batch_size, keys)


@dataclass
class Keywords:
    """Those of attnc's attention."""

    is_causal: bool = False
    window: tuple[int, int] | None = None
    bottom_right: bool = False
    key_lengths: Tensor | None = None
    documents: Ids | None = None

    def is_empty(self) -> bool:
        return not self.is_causal and self.window is None and self.documents is None


class Conditions(LazyTensor):
    """What a model hands to its attention layers as the mask.

    A model that computes with it gets the very tensor that eager attention would have.
    `keywords` is None if no conditions can express it.
    """

    def __init__(self, request: Request, config: Any, call: Call | None) -> None:
        shape = request.batch_size, 1, request.q_length, request.kv_length
        super().__init__(shape, request.dtype, request.device)
        self.request, self.config = request, config
        self.call = call if call is not None and call.reads_text(config) else None
        self.split: Split | None = None if self.call is None else self.call.split
        if self.call is not None:
            self.call.has_made_mask = True
        self.dense: Tensor | None = None
        reading = read(request.mask_function)
        self.documents = self._find_documents(reading)
        self.keywords = None if reading is None else self._express(reading)

    def during(self, call: Call) -> "Conditions":
        return self if self.call is call else Conditions(self.request, self.config, call)

    def to(self, *arguments: Any, **keywords: Any) -> Any:
        """A move changes nothing, since attention fetches what it needs to its own device."""
        dtypes = [
            each for each in (*arguments, *keywords.values()) if isinstance(each, torch.dtype)
        ]
        is_like_tensor = any(isinstance(each, Tensor) for each in arguments)
        if self.dense is None and not is_like_tensor and dtypes in ([], [self.dtype]):
            moved = Conditions.__new__(Conditions)
            vars(moved).update(vars(self))
            moved.device = torch.empty(0, device=self.device).to(*arguments, **keywords).device
            return moved
        return self.materialize().to(*arguments, **keywords)

    def materialize(self) -> Tensor:
        # It is kept, since a model may change it in place.
        if self.dense is None:
            lowest = torch.finfo(self.dtype).min
            allowed = self.list_pairs()
            self.dense = allowed.new_zeros(allowed.shape, dtype=self.dtype).masked_fill(
                ~allowed, lowest
            )
        return self.dense

    def list_pairs(self) -> Tensor:
        """Returns which pairs are allowed, as `[B, 1, Sq, Sk]`."""
        if self.call is not None and self.split is not None:
            raise self.call.refuse_split(
                "its mask is not made of causality, a window, padding and documents alone, or it "
                "computes with it"
            )
        allowed: Any = masks.sdpa_mask(**self.request._asdict(), allow_is_causal_skip=False)
        if self.documents is not None:
            query_ids, key_ids = (
                self.documents[0][:, None, :, None],
                self.documents[1][:, None, None],
            )
            allowed = allowed & (query_ids == key_ids) & (key_ids >= 0)
        result: Tensor = allowed.to(self.device)
        return result

    def _find_documents(self, reading: Reading | None) -> Ids | None:
        call, request = self.call, self.request
        if call is None or not call.boundaries:
            return None
        is_causal = reading is None or reading.causal
        if (call.has_cross_attention and (reading is None or not is_causal)) or (
            not is_causal and self.shape[2] != self.shape[3] and request.q_offset == 0
        ):
            return None
        is_token = request.find_tokens()
        found = find_documents(
            call.boundaries, is_token, request.q_length, request.q_offset, request.kv_offset
        )
        if found is not None and self.split is not None:
            # This is how split_batch marks padding.
            return torch.where(is_token, found[0], ~found[0]), found[1]
        return found

    def _needs_only_offsets(self, reading: Reading) -> bool:
        """Whether the layout of a split sequence says all that the ids would."""
        layout = None if self.split is None else self.split.layout
        has_own_ids = self.request.use_vmap and bool(reading.documents)
        return (
            isinstance(layout, BatchLayout)
            and layout.separates
            and not (layout.needs_ids or has_own_ids)
        )

    def _express(self, reading: Reading) -> Keywords | None:
        request = self.request
        keywords = self._align(Keywords(reading.causal, reading.window))
        if keywords is None or (self.split is not None and reading.chunks is not None):
            return None
        if self._needs_only_offsets(reading):
            return keywords
        ids = self.documents
        # Transformers finds documents in `position_ids` too, but only at times, and on a shard it
        # would take every jump for one. Under `use_vmap`, they are the model's own.
        if ids is None or request.use_vmap:
            for each in reading.documents:
                ids = intersect(ids, (each, each))
        if reading.chunks is not None:
            ids = intersect(ids, self._find_chunks(*reading.chunks, reading.positions))
        if request.attention_mask is not None:
            is_token = request.find_tokens()
            if ids is None:
                ids = (
                    is_token.new_zeros(request.batch_size, request.q_length).int(),
                    is_token.int() - 1,
                )
            # As in PyTorch's attention, a query that is padding still sees the other keys.
            ids = ids[0], ids[1].masked_fill(~is_token, -1)
        if ids is None or (self.split is None and not is_tracing(ids[1]) and _is_one(ids)):
            return keywords
        return replace(keywords, documents=(narrow_ids(ids[0]), narrow_ids(ids[1])))

    def _align(self, keywords: Keywords) -> Keywords | None:
        """Says where the diagonal is, or returns None if the kernels cannot put it there."""
        request = self.request
        shift = request.q_offset - request.kv_offset
        is_known = not isinstance(shift, Tensor)
        if self.call is not None and self.split is not None:
            if not is_known or shift != 0 or request.q_length != request.kv_length:
                raise self.call.refuse_split("its cache is not empty, or has a fixed size")
            return keywords
        if not (keywords.is_causal or keywords.window is not None):
            return keywords
        if is_known and shift == request.kv_length - request.q_length:
            return replace(keywords, bottom_right=True)
        if is_known and shift == 0:
            return keywords
        if not keywords.is_causal:
            return None
        # The rest of a static cache has not been written yet.
        ends = torch.full((request.batch_size,), request.q_length, device=request.device) + shift
        return replace(keywords, bottom_right=True, key_lengths=ends.int())

    def _find_chunks(self, size: int, starts: Tensor, positions: Tensor | None) -> Ids:
        request = self.request
        queries = torch.arange(request.q_length, device=self.device) + request.q_offset
        keys = torch.arange(request.kv_length, device=self.device) + request.kv_offset
        if positions is not None:
            queries = keys = positions
        return (queries - starts[:, None]) // size, (keys - starts[:, None]) // size


def _is_one(ids: Ids) -> bool:
    """Whether there is one document and no padding, which the kernels need not be told."""
    both = torch.cat(ids, 1)
    return bool(((both == both[:, :1]) & (both >= 0)).all())
