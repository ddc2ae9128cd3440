"""The function that the attention layers of Transformers call."""

import warnings
from typing import Any

import torch
from torch import Tensor

from ..torch import scaled_dot_product_attention
from ._masks import Conditions

# With these, a model leaves it to the attention to select keys.
_SPARSE_KEYWORDS = "indices", "block_indices"


def _documents_from(boundaries: Tensor, states: Tensor) -> Tensor:
    """`boundaries` count through all rows of the batch, as for FlashAttention."""
    batch, _, length, _ = states.shape
    tokens = torch.arange(batch * length, device=states.device).view(batch, length)
    return torch.bucketize(tokens, boundaries.to(tokens), right=True, out_int32=True)


def _add_bias(mask: Tensor | None, bias: Tensor | None) -> Tensor | None:
    if mask is None or bias is None:
        return bias if mask is None else mask
    return torch.where(mask, bias, -torch.inf) if mask.dtype == torch.bool else mask + bias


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
    if any(options.get(name) is not None for name in _SPARSE_KEYWORDS):
        raise NotImplementedError("attnc does not support this model's sparse attention")
    if options.get("output_attentions"):
        warnings.warn('attnc forms no attention weights; "eager" returns them', stacklevel=2)

    lengths, mask = (query.size(2), key.size(2)), None
    if isinstance(attention_mask, Conditions):
        conditions = attention_mask
    else:
        conditions, mask = Conditions(lengths), attention_mask
        # PyTorch's attention reads a missing mask in this way.
        if mask is None and lengths[0] > 1:
            conditions.causal = (
                getattr(module, "is_causal", True) if is_causal is None else is_causal
            )
    is_positional = conditions.causal or conditions.window is not None
    if is_positional and conditions.lengths != lengths:
        raise ValueError(f"the mask is for the lengths {conditions.lengths}, not for {lengths}")
    mesh = options.get("mesh")
    if conditions.is_split != (mesh is not None):
        raise ValueError(
            "a split sequence needs both the `attention_mask` and the `mesh` of split_batch, but "
            "only one reached the attention: pass all of its result, to a model that hands it on"
        )

    documents = conditions.documents if mesh is None else options.get("documents")
    if documents is None and mesh is None and options.get("cu_seq_lens_q") is not None:
        documents = (
            _documents_from(options["cu_seq_lens_q"], query),
            _documents_from(options["cu_seq_lens_k"], key),
        )
    if mesh is not None and options.get("position_bias") is not None:
        raise NotImplementedError("a model's position bias would not fit a split sequence")

    out = scaled_dot_product_attention(
        query,
        key,
        value,
        _add_bias(mask, options.get("position_bias")),
        dropout,
        conditions.causal,
        scaling,
        enable_gqa=True,
        window=conditions.window,
        bottom_right=conditions.bottom_right,
        documents=documents,
        softcap=options.get("softcap"),
        sinks=options.get("s_aux"),
        strategy=options.get("strategy", "auto"),
        mesh=mesh,
        layout=None if mesh is None else options.get("layout"),
        seq_len=None if mesh is None else options.get("seq_len"),
    )
    return out.transpose(1, 2).contiguous(), None
