"""The function that Transformers calls for a mask."""

from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils as masks

from ._call import current
from ._conditions import Conditions, Request
from ._mask_functions import MaskFunction


def make_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masks.causal_mask_function,
    attention_mask: Any = None,
    *,
    use_vmap: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    config: Any = None,
    **_: Any,
) -> Conditions:
    if isinstance(attention_mask, Conditions):
        return attention_mask
    # A static cache advances its length in place.
    offset = q_offset.clone() if isinstance(q_offset, Tensor) else q_offset
    sizes = batch_size, q_length, kv_length, offset, kv_offset
    request = Request(*sizes, mask_function, attention_mask, use_vmap, dtype, torch.device(device))
    return Conditions(request, config, current.call)
