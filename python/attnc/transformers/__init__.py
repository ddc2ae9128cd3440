"""Importing this module registers `attn_implementation="attnc"` with Hugging Face Transformers."""

from transformers import AttentionInterface, AttentionMaskInterface

from ._attention import attention
from ._masks import make_mask

AttentionInterface.register("attnc", attention)
# Without a mask function of the same name, Transformers would pass no mask at all.
AttentionMaskInterface.register("attnc", make_mask)

__all__: list[str] = []
