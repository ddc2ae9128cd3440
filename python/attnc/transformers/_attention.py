"""The function that the attention layers of Transformers call."""

import warnings
from typing import Any

import torch
from torch import Tensor

from ..torch import scaled_dot_product_attention
from ..torch._documents import STATED_BOUNDARIES, find_documents
from ._call import Split, current
from ._conditions import Conditions, Keywords
from ._models import LISTS_KEYS
from ._support import refuse

# Keywords that may hold tensors. The layers pass on all that their model was called with.
_KNOWN = frozenset(
    {
        *("position_bias", "s_aux", "softcap"),
        *(*STATED_BOUNDARIES, "max_length_q", "max_length_k"),
        # These have had their effect elsewhere.
        *("position_ids", "position_embeddings", "cache_position", "encoder_hidden_states"),
        *("token_type_ids", "mm_token_type_ids", "image_grid_thw", "video_grid_thw", "image_sizes"),
        *("labels", "shift_labels", "num_items_in_batch", "logits_to_keep"),
    }
)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(_holds_tensor(each) for each in value)
    if isinstance(value, dict):
        return any(_holds_tensor(each) for each in value.values())
    return isinstance(value, Tensor | Conditions)


def _add_bias(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    if mask is None or bias is None:
        return bias if mask is None else mask
    return torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else mask + bias


def _follow_conditions(mask: Conditions, shape: torch.Size) -> tuple[Tensor | None, Keywords]:
    if mask.dense is not None:
        return mask.dense, Keywords()
    # A tensor could also be broadcast.
    if mask.keywords is None or (mask.shape != shape and not mask.keywords.is_empty()):
        return mask.list_pairs(), Keywords()
    return None, mask.keywords


def _follow_tensor(
    mask: Tensor | None, is_causal: bool, shape: torch.Size, device: torch.device, options: Any
) -> Keywords:
    # PyTorch's attention reads a missing mask in this way.
    keywords = Keywords(is_causal=is_causal and mask is None and shape[2] > 1)
    stated = {name: options[name] for name in STATED_BOUNDARIES if options.get(name) is not None}
    if stated:
        is_token = torch.ones(shape[0], shape[3], dtype=torch.bool, device=device)
        keywords.documents = find_documents(stated, is_token, shape[2], shape[3] - shape[2])
    return keywords


def _find_split(module: torch.nn.Module, mask: Any, options: Any) -> Split | None:
    split = mask.split if isinstance(mask, Conditions) else None
    call = current.call
    if options.get("mesh") is not None:
        raise refuse(
            f"a split sequence in {type(module).__name__}",
            "its model was built before attnc.transformers was imported",
        )
    if call is not None and call.split is not None:
        if split is None:
            raise call.refuse_split("it gives an attention layer no mask, or one of its own")
        if options.get("position_bias") is not None:
            raise call.refuse_split("its position bias covers only a rank's own tokens")
    return split


def attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Conditions | Tensor | None = None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    lists_keys = getattr(getattr(module, "config", None), "model_type", None) in LISTS_KEYS
    listed = options.pop("indices", None) if lists_keys else None
    for name, option in options.items():
        if name not in _KNOWN and _holds_tensor(option):
            raise refuse(
                type(module).__name__,
                f"its attention was given a tensor as `{name}`, and attnc does not know what that "
                "means; leave it out if it is a column of your data that the model does not need",
            )
    if options.get("output_attentions"):
        warnings.warn('attnc forms no attention weights; "eager" returns them', stacklevel=2)
    split = _find_split(module, attention_mask, options)

    shape, device = torch.Size((query.size(0), 1, query.size(2), key.size(2))), query.device
    if isinstance(attention_mask, Conditions):
        mask, keywords = _follow_conditions(attention_mask, shape)
        has_documents = attention_mask.documents is not None
    else:
        if is_causal is None:
            # Transformers' own models ask for a mask. Others may rely on sdpa's default.
            is_stock = type(module).__module__.startswith("transformers.")
            is_causal = getattr(module, "is_causal", not is_stock)
        mask = attention_mask
        keywords = _follow_tensor(mask, bool(is_causal), shape, device, options)
        has_documents = keywords.documents is not None
    if not torch.compiler.is_compiling() and (call := current.call) is not None:
        call.has_attended = True
        call.has_used_boundaries |= has_documents

    # Under `device_map`, the mask was made on the device of the first layer.
    documents, lengths = keywords.documents, keywords.key_lengths
    out = scaled_dot_product_attention(
        query,
        key,
        value,
        _add_bias(None if mask is None else mask.to(device), options.get("position_bias")),
        dropout,
        keywords.is_causal,
        scaling,
        enable_gqa=True,
        window=keywords.window,
        bottom_right=keywords.bottom_right,
        documents=None if documents is None else (documents[0].to(device), documents[1].to(device)),
        key_lengths=None if lengths is None else lengths.to(device),
        key_blocks=None if listed is None else listed.unsqueeze(1),
        block_size=None if listed is None else (1, 1),
        softcap=options.get("softcap"),
        sinks=options.get("s_aux"),
        strategy="auto" if split is None else split.strategy,
        mesh=None if split is None else split.mesh,
        layout=None if split is None else split.layout,
        seq_len=None if split is None else split.seq_len,
    )
    return out.transpose(1, 2).contiguous(), None
