"""Importing this module registers `attn_implementation="attnc"` with Hugging Face Transformers."""

from transformers import AttentionInterface, AttentionMaskInterface

from ._attention import attention
from ._check import check_split
from ._loading import watch_loading
from ._mask_functions import label_mask_functions
from ._masks import make_mask
from ._paged import register_paged_attention
from ._support import NAME
from ._trainer import split_trainer

AttentionInterface.register(NAME, attention)
# Without a mask function of the same name, Transformers would pass no mask at all.
AttentionMaskInterface.register(NAME, make_mask)
label_mask_functions()
watch_loading()
register_paged_attention()

__all__ = ["check_split", "split_trainer"]
